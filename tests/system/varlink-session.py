"""varlink-session.py SOCKET

Profiles itself through Python's varlink package, knowing only what profd-protocol(7) says, and prints the
result as folded stacks. It fails on anything that contradicts the interface that the daemon describes.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Optional

import varlink  # type: ignore[import]

INTERFACE = "io.profd.Profiler"
CPU_SECONDS = 0.3

Row = dict[str, Any]


class Profile:
    def __init__(self, chunks: Iterable[Row]) -> None:
        self.strings = [""]
        self.tables: dict[str, list[Row]] = defaultdict(list)
        for chunk in chunks:
            self.strings += chunk.get("strings") or []
            for row in (chunk.get("rows") or "").split(";")[:-1]:
                values = [None if value == "-" else int(value, 16) for value in row.split(" ")]
                self.tables[chunk["table"]].append(dict(zip(chunk["columns"], values, strict=True)))

    def functions(self, node: Optional[int]) -> list[str]:
        """From the root to that node."""
        names = []
        while node is not None:
            row = self.tables["nodes"][node]
            source = self.tables["frames"][row["frame"]]["source"]
            names.append("?" if source is None else self.strings[self.tables["sources"][source]["function"]])
            node = row["parent"]
        return names[::-1]


def check(condition: bool, expectation: str) -> None:
    if not condition:
        sys.exit(f"Expected {expectation}")


def check_introspection(client: Any) -> None:
    with client.open("org.varlink.service") as service:
        info = service.GetInfo()
        check(info["product"] == "profd" and INTERFACE in info["interfaces"], "profd's own description")
        for name in info["interfaces"]:
            parsed = varlink.Interface(service.GetInterfaceDescription(name)["description"])
            check(parsed.name == name, f"the text of {name}")


def check_is_gone(profiler: Any, session_id: str) -> None:
    try:
        profiler.Discard(id=session_id)
    except varlink.VarlinkError as error:
        check(error.error() == f"{INTERFACE}.NoSuchSession", f"NoSuchSession, not {error}")
    else:
        check(False, "the session to be gone")


def profile_self(profiler: Any) -> Profile:
    session = profiler.Start(target={"pids": [os.getpid()]}, frequency=999, name="python")["session"]
    check(session["uid"] == os.getuid() and session["frequency"] == 999, "the session that was asked for")
    check([other["id"] for other in profiler.List()["sessions"]] == [session["id"]], "it to be listed")
    check(profiler.GetStatus()["status"]["sessions"] == 1, "it to be counted")

    end = time.process_time() + CPU_SECONDS
    while time.process_time() < end:
        sum(range(10000))

    profile = Profile(reply["chunk"] for reply in profiler.Stop(id="python", _more=True))
    check_is_gone(profiler, session["id"])
    return profile


def main() -> None:
    with varlink.Client(f"unix:{sys.argv[1]}") as client:
        check_introspection(client)
        with client.open(INTERFACE) as profiler:
            profile = profile_self(profiler)

    check([process["pid"] for process in profile.tables["processes"]] == [os.getpid()], "only this process")
    for stack in profile.tables["stacks"]:
        print(";".join(["python", *profile.functions(stack["node"])]), stack["count"])


if __name__ == "__main__":
    main()
