"""Time and memory of choosing context in made-up repositories: very large ones, and hostile ones.

python -m benchmarks.context [CASE ...]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nitless.config.settings import Settings
from nitless.context.gather import gather_context
from nitless.core.change import Description, Revisions
from nitless.core.ignore import IgnoreRules
from nitless.git.diff import read_change
from nitless.git.repo import Repo

LIBRARY = "team0/service0/prices.py"
BEFORE = {
    LIBRARY: "def total_price(items):\n    return sum(items)\n",
    "team0/service0/app.py": "from .prices import total_price\n\ntotal_price([1])\n",
}
AFTER = {LIBRARY: BEFORE[LIBRARY].replace("(items):", "(items, tax):")}


def module(number: int, functions: int = 60) -> str:
    return "".join(f"def step_{number}_{n}(value):\n    return check(value) + {n}\n\n\n" for n in range(functions))


def monorepo(files: int):
    return ((f"team{n % 50}/service{n % 2000 // 50}/m{n}.py", module(n)) for n in range(files)), AFTER.items()


def many_uses():
    text = "from team0.service0.prices import total_price\n" + "total_price(1)\n" * 100
    return ((f"users/u{n}.py", text) for n in range(500)), AFTER.items()


def one_long_line():
    return [("a.js", "total_price(1);" * 350_000)], [("a.js", "total_price(2);" * 350_000), *AFTER.items()]


def unparsable():
    pieces = ("import (", "use a::{", "export { ", "class A<", "f((", "#if A", "def f(", "<<<<<<< a")
    names = ("a.py", "a.rs", "a.ts", "a.java", "a.kt", "a.c", "a.rb", "a.go")
    files = [(name, f"{piece}name\n" * 5000 + "total_price(\n") for name, piece in zip(names, pieces, strict=True)]
    return [], [*files, *AFTER.items()]


def huge_change():
    before = [(f"m/m{n}.py", module(n, 40)) for n in range(1000)]
    return before, [*((path, text.replace("(value):", "(value, more):")) for path, text in before), *AFTER.items()]


CASES = {
    "10000-files": lambda: monorepo(10_000),
    "200000-files": lambda: monorepo(200_000),
    "50000-uses": many_uses,
    "5-MB-line": one_long_line,
    "unparsable": unparsable,
    "80000-changed-lines": huge_change,
}


def build(repo: Repo, before, after) -> None:
    with subprocess.Popen(["git", "fast-import", "--quiet", "--depth=0"], stdin=subprocess.PIPE, env=repo.env) as git:
        for groups in ((BEFORE.items(), before), (after,)):
            git.stdin.write(b"commit refs/heads/main\ncommitter author <author@example.invalid> 0 +0000\ndata 0\n")
            for path, text in (file for group in groups for file in group):
                git.stdin.write(f"M 644 inline {path}\ndata {len(text)}\n{text}\n".encode())


def measure(folder: Path) -> None:
    repo = Repo(folder)
    base, head = repo.commit("main^"), repo.commit("main")
    change = read_change(repo, Revisions(base, head, base), Description(), IgnoreRules(()))
    started = time.perf_counter()
    context = gather_context(repo, change, Settings(), 300_000)
    seconds = time.perf_counter() - started
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    found = any(finding.file == "team0/service0/app.py" for finding in context.findings)
    print(f"{seconds:.2f} s, {memory} MB, {len(context.parts)} parts, broken call found: {found}")
    for limit in context.limits:
        print(f"    {limit}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:  # In a process of its own, so that its memory is its own.
        measure(Path(sys.argv[2]))
        sys.exit()
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            build(Repo.create(Path(folder)), *CASES[name]())
            print(f"{name}: ", end="", flush=True)
            subprocess.run([sys.executable, __file__, "--measure", folder], check=True)
