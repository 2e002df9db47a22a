"""Time each look-up tool in a made-up repository: python -m benchmarks.lookups [FILES]

Each look-up asks about other files, so none is answered from the one before. Times include git's processes.
As in a review, the files were unpacked when the change was traced. That is timed apart.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from nitless.config.settings import Settings
from nitless.context.lookup_tools import LookupTools
from nitless.core.change import FileDiff
from nitless.git.repo import Repo
from nitless.git.search import files_near
from nitless.llm.messages import ToolCall

RUNS = 9
ROW = "{:18}{:5.0f} ms, {:4.0f} ms of CPU"
LOOKUPS: dict[str, tuple[str, Callable[[int], dict[str, object]]]] = {
    "read a file": ("read_file", lambda n: {"path": f"p{n + 20}/m{n + 20}.py"}),
    "read an old file": ("read_old_file", lambda n: {"path": "p0/m0.py"}),
    "list a folder": ("list_folder", lambda n: {"folder": f"p{n}"}),
    "rare text": ("search", lambda n: {"text": f"total_{n + 900}_3("}),
    "common text": ("search", lambda n: {"text": f"item.price * {n}"}),
    "pattern": ("search", lambda n: {"text": rf"def total_{n + 800}_\d+\(", "regex": True}),
    "uses": ("find_uses", lambda n: {"name": f"total_{n + 700}_3"}),
    "definition": ("find_definition", lambda n: {"name": f"total_{n + 600}_3"}),
}


def make_repository(folder: Path, files: int) -> Repo:
    body = "def total_{0}_{1}(items):\n    result = 0\n    for item in items:\n        result += item.price * {1}\n"
    stream = ["commit refs/heads/main\ncommitter Dev <dev@example.com> 0 +0000\ndata 0\n"]
    for number in range(files):
        text = "".join(body.format(number, each) + "    return result\n\n\n" for each in range(30))
        stream.append(f"M 100644 inline p{number % 100}/m{number}.py\ndata {len(text)}\n{text}\n")
    repo = Repo.create(folder)
    repo.run("fast-import", "--quiet", stdin="".join(stream).encode())
    return repo


def measure(tools: LookupTools, name: str, arguments: dict[str, object]) -> tuple[float, float]:
    """Milliseconds on the clock and of CPU."""
    clock, cpu = time.perf_counter(), sum(os.times()[:4])
    tools.run(ToolCall("1", name, json.dumps(arguments)))
    return (time.perf_counter() - clock) * 1000, (sum(os.times()[:4]) - cpu) * 1000


def main(files: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        repo = make_repository(Path(folder), files)
        blob = repo.entries("main", ["p0/m0.py"])["p0/m0.py"].blob
        changed = FileDiff("p0/m0.py", "p0/m0.py", "modified", blob, blob, "100644", "100644")
        clock, cpu = time.perf_counter(), sum(os.times()[:4])
        shared = files_near(repo, "main", Settings(), [changed])
        shared.grep(["absent"])
        print(ROW.format("(unpacking)", (time.perf_counter() - clock) * 1000, (sum(os.times()[:4]) - cpu) * 1000))
        tools = LookupTools(repo, "main", Settings(), [changed])
        print(ROW.format("first search", *measure(tools, "search", {"text": "none"})))
        print(ROW.format("first pattern", *measure(tools, "search", {"text": r"total_7_\d\(", "regex": True})))
        for label, (name, arguments) in LOOKUPS.items():
            clock, cpu = zip(*(measure(tools, name, arguments(run)) for run in range(RUNS)), strict=True)
            print(ROW.format(label, statistics.median(clock), statistics.mean(cpu)))
        tools.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
