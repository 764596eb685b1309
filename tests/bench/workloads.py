"""Real programs that keep a host busy, as an unprivileged user. Their inputs are in load/."""
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rig import NOBODY, Rig, running

PROGRAMS = {
    "cc1plus": ["sh", "-c", "while g++ -O2 -S -o /dev/null templates.cc; do :; done"],
    "python3": ["python3", "documents.py"],
    "node": ["node", "--perf-basic-prof", "objects.js"],
    "sqlite3": ["sqlite3", ":memory:", ".read orders.sql"],
}


@contextmanager
def workload(rig: Rig, name: str) -> Iterator[int]:
    """Yields its pid."""
    directory = rig.directory / "load"

    if not directory.exists():
        shutil.copytree(Path(__file__).parent / "load", directory)
        for path in directory, *directory.iterdir():
            os.chown(path, NOBODY, NOBODY)
    with ExitStack() as stack:
        pid = stack.enter_context(running(PROGRAMS[name], directory, NOBODY)).pid
        stack.callback(Path(f"/tmp/perf-{pid}.map").unlink, missing_ok=True)
        yield pid


@contextmanager
def busy_host(rig: Rig) -> Iterator[None]:
    """All the programs, as many times over as it takes to leave no CPU idle."""
    with ExitStack() as stack:
        for name in list(PROGRAMS) * math.ceil((os.cpu_count() or 1) / len(PROGRAMS)):
            stack.enter_context(workload(rig, name))
        yield
