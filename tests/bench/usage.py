"""What a process and its descendants use, as the kernel tells it. Measuring makes none of them run."""
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

KIB = 1024
CPUCLOCK_SCHED = 2


def read(path: Path) -> str:
    """Empty for a process that has gone."""
    try:
        return path.read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def list_directory(path: str) -> list[Path]:
    try:
        return list(Path(path).iterdir())
    except (FileNotFoundError, ProcessLookupError):
        return []


def field(text: str, key: str) -> int:
    match = re.search(rf"^{key}:\s+(\d+)", text, re.MULTILINE)
    return int(match[1]) if match else 0


def tree(pid: int) -> list[int]:
    children = [int(child) for task in list_directory(f"/proc/{pid}/task") for child in read(task / "children").split()]
    return [pid] + [member for child in children for member in tree(child)]


def own_cpu_seconds(pid: int) -> float:
    with suppress(OSError):
        return time.clock_gettime(~pid << 3 | CPUCLOCK_SCHED)  # as clock_getcpuclockid() makes it
    return 0


def reaped_cpu_seconds(pid: int) -> float:
    """The kernel rounds the sum down to ticks of 10 ms, once for user and once for system time."""
    fields = read(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()
    return sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")


def cpu_seconds(pid: int) -> float:
    """With the descendants that have exited. One that is reaped meanwhile would count twice or not at all."""
    while True:
        members = tree(pid)
        seconds = sum(own_cpu_seconds(member) + reaped_cpu_seconds(member) for member in members)
        if members == tree(pid):
            return seconds


def written_bytes(pid: int) -> int:
    """What it has sent on its way to a disk."""
    return sum(field(read(Path(f"/proc/{member}/io")), "write_bytes") for member in tree(pid))


@dataclass
class Memory:
    """In bytes. Rings and BPF maps count whole and apart, since kernels differ in what they put into PSS and RSS."""
    pss: int = 0
    rss: int = 0
    kernel: int = 0


def memory(pid: int) -> Memory:
    total = Memory()

    for member in tree(pid):
        for mapping in re.split(r"\n(?=[0-9a-f]+-)", read(Path(f"/proc/{member}/smaps"))):
            if "anon_inode:[perf_event]" in mapping:
                total.kernel += field(mapping, "Size") * KIB
            elif "anon_inode:bpf-map" not in mapping:
                total.pss += field(mapping, "Pss") * KIB
                total.rss += field(mapping, "Rss") * KIB
        total.kernel += sum(field(read(info), "memlock") for info in list_directory(f"/proc/{member}/fdinfo"))
    return total


def anonymous_bytes(pid: int) -> int:
    """Of this process alone: its heap and stacks."""
    return field(read(Path(f"/proc/{pid}/smaps_rollup")), "Anonymous") * KIB


def count_descriptors(pid: int) -> int:
    return sum(len(list_directory(f"/proc/{member}/fd")) for member in tree(pid))
