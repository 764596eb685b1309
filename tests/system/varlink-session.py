"""varlink-session.py SOCKET

Profiles itself through Python's varlink package, knowing only what profd-protocol(7) says, and prints the
result as folded stacks. It fails on anything that contradicts the interface that the daemon describes.

conda-forge may offer that package for Python 2.7 only, so this runs there too, and its types are comments.
"""

import os
import sys
from collections import defaultdict

import varlink  # type: ignore[import]

MYPY = False
if MYPY:
    from typing import Any, Iterable, Optional

INTERFACE = "io.profd.profiler"
CPU_SECONDS = 0.3


class Profile:
    def __init__(self, chunks):  # type: (Iterable[dict[str, Any]]) -> None
        self.strings = [""]
        self.tables = defaultdict(list)  # type: dict[str, list[dict[str, Any]]]
        for chunk in chunks:
            self.strings += chunk.get("strings") or []
            for row in (chunk.get("rows") or "").split(";")[:-1]:
                values = [None if value == "-" else int(value, 16) for value in row.split(" ")]
                check(len(values) == len(chunk["columns"]), "a value for each column")
                self.tables[chunk["table"]].append(dict(zip(chunk["columns"], values)))

    def functions(self, node):  # type: (Optional[int]) -> list[str]
        """From the root to that node."""
        names = []
        while node is not None:
            row = self.tables["nodes"][node]
            source = self.tables["frames"][row["frame"]]["source"]
            names.append("?" if source is None else self.strings[self.tables["sources"][source]["function"]])
            node = row["parent"]
        return names[::-1]


def check(condition, expectation):  # type: (bool, str) -> None
    if not condition:
        sys.exit("Expected " + expectation)


def check_introspection(client):  # type: (Any) -> None
    with client.open("org.varlink.service") as service:
        info = service.GetInfo()
        check(info["product"] == "profd" and INTERFACE in info["interfaces"], "profd's own description")
        for name in info["interfaces"]:
            parsed = varlink.Interface(service.GetInterfaceDescription(name)["description"])
            check(parsed.name == name, "the text of " + name)


def check_is_gone(profiler, session_id):  # type: (Any, str) -> None
    try:
        profiler.Discard(id=session_id)
    except varlink.VarlinkError as error:
        check(error.error() == INTERFACE + ".NoSuchSession", "NoSuchSession, not " + str(error))
    else:
        check(False, "the session to be gone")


def profile_self(profiler):  # type: (Any) -> Profile
    session = profiler.Start(target={"pids": [os.getpid()]}, frequency=999, name="python")["session"]
    check(session["uid"] == os.getuid() and session["frequency"] == 999, "the session that was asked for")
    check([other["id"] for other in profiler.List()["sessions"]] == [session["id"]], "it to be listed")
    check(profiler.GetStatus()["status"]["sessions"] == 1, "it to be counted")

    end = os.times()[0] + CPU_SECONDS
    while os.times()[0] < end:
        sum(range(10000))

    profile = Profile(reply["chunk"] for reply in profiler.Stop(id="python", _more=True))
    check_is_gone(profiler, session["id"])
    return profile


def main():  # type: () -> None
    with varlink.Client("unix:" + sys.argv[1]) as client:
        check_introspection(client)
        with client.open(INTERFACE) as profiler:
            profile = profile_self(profiler)

    check([process["pid"] for process in profile.tables["processes"]] == [os.getpid()], "only this process")
    for stack in profile.tables["stacks"]:
        print("{} {}".format(";".join(["python"] + profile.functions(stack["node"])), stack["count"]))


if __name__ == "__main__":
    main()
