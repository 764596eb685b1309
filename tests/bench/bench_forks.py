"""What an idle daemon, which hears of every fork, exec and mapping, costs a loop that does nothing else."""
import statistics
import time
from collections.abc import Iterator

from figures import Figure, seconds_of
from meter import Meter, metering
from rig import RECORDER_OFF, Rig, output_of

N_EXECS = 1000
N_ROUNDS = 11
# The kernel leaves perf's hooks in the scheduler on for a second after the last event is closed.
HOOKS_SECONDS = 1.1


def time_loop(rig: Rig) -> float:
    return seconds_of(lambda: output_of(rig.build / "tests/bench/subject", "execs", str(N_EXECS)))


def run_round(rig: Rig, meter: Meter) -> tuple[float, float, float]:
    time.sleep(HOOKS_SECONDS)
    alone = time_loop(rig)

    with rig.daemon(RECORDER_OFF, meter.launcher) as daemon:
        daemon.await_seeded()
        before = meter.seconds_at_rest()
        watched = time_loop(rig)
        daemon.status()  # makes it read the rest of the records
        return alone, watched / alone, meter.seconds_at_rest() - before


def run(rig: Rig) -> Iterator[Figure]:
    with metering() as meter:
        rounds = [run_round(rig, meter) for _ in range(rig.scaled(N_ROUNDS))]

    alone, ratio, cpu_seconds = map(statistics.median, zip(*rounds))
    yield Figure("A fork, exec and exit without the daemon", 1e6 * alone / N_EXECS, "µs")
    yield Figure("Slowdown by the idle daemon", 100 * (ratio - 1), "%", at_most=3)
    yield Figure("The daemon's own CPU for each", 1e6 * cpu_seconds / N_EXECS, "µs")
