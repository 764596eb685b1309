"""How soon a daemon with the default settings is of use, on a host with 5,000 processes."""
import time
from collections.abc import Iterator

from figures import Figure, medians
from rig import Rig
from workloads import subject

N_PROCESSES = 5000
N_ROUNDS = 5


def time_start(rig: Rig, pid: int) -> list[float]:
    start = time.monotonic()

    with rig.daemon() as daemon:
        answered = time.monotonic()
        daemon.call("Start", target={"pids": [pid], "children": False})
        sampling = time.monotonic()
        daemon.call("Discard")
    return [1000 * (answered - start), 1000 * (sampling - start)]


def time_seeding(rig: Rig) -> float:
    start = time.monotonic()

    with rig.daemon() as daemon:
        daemon.await_seeded()
        return time.monotonic() - start


def run(rig: Rig) -> Iterator[Figure]:
    with subject(rig, "processes", N_PROCESSES) as pid:
        answered, sampling = medians(time_start(rig, pid) for _ in range(rig.scaled(N_ROUNDS)))
        seeded = time_seeding(rig)

    yield Figure(f"Start to first answer, with {N_PROCESSES:,} processes", answered, "ms", at_most=100)
    yield Figure("Until a session samples", sampling, "ms")
    yield Figure("Until all processes have been read", seeded, "s")
