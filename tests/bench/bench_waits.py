"""What it costs to sample threads that sleep."""
import re
import shutil
import time
from collections.abc import Iterator

import usage
from figures import Figure, alternate, seconds_of
from rig import NOBODY, BenchError, Rig, running

N_THREADS = 1000
FREQUENCY = 99
WARM_SECONDS = 3
SECONDS = 20


def run(rig: Rig) -> Iterator[Figure]:
    waiter = shutil.copy(rig.build / "tests/workloads/waiter", rig.directory)
    argv = ["/bin/sh", "-c", f'sleep infinity | "$0" crowd {N_THREADS}', waiter]

    with rig.daemon("[Recorder]\nFrequency=0\n") as daemon, running(argv, rig.directory, NOBODY) as shell:
        time.sleep(WARM_SECONDS)
        pid = next(str(pid) for pid in usage.tree(shell.pid)
                   if len(usage.list_directory(f"/proc/{pid}/task")) > N_THREADS)
        session = daemon.profctl("start", "--wall", "-F", str(FREQUENCY), "--pid", pid).strip()

        def read_meters() -> tuple[float, float, float, int]:
            n_samples = daemon.call("List")["sessions"][0]["samples"]
            return time.monotonic(), usage.cpu_seconds(daemon.pid), usage.own_cpu_seconds(daemon.pid), n_samples

        time.sleep(WARM_SECONDS)
        before = read_meters()
        time.sleep(rig.scaled(SECONDS))
        seconds, cpu_seconds, loop_seconds, n_samples = (new - old for old, new in zip(before, read_meters()))

        # A watcher that leaves ticks out would look cheap.
        if note := re.search(r'[^"]*looked at[^"]*', daemon.profctl("stop", session, "--format", "json")):
            raise BenchError(note[0])
        if n_samples < 0.95 * N_THREADS * FREQUENCY * seconds:
            raise BenchError(f"Only {n_samples} samples in {seconds:.1f} s")

        yield Figure(f"CPU for --wall at {FREQUENCY} Hz on {N_THREADS:,} sleeping threads",
                     100 * cpu_seconds / seconds, "%", at_most=10)
        yield Figure("Of that, in the daemon's own process", 100 * loop_seconds / seconds, "%")
        yield Figure("profctl stacks on those threads",
                     alternate(5, lambda: seconds_of(lambda: daemon.profctl("stacks", pid)))[0], "s")
