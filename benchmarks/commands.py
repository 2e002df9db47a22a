"""Time each terminal command on a usual input, and on one ten times the size, with an instant model and a fake GitHub.

    python -m benchmarks.commands [--runs N] [--scale N] [WORD]      only the commands whose label holds WORD

The usual input is a repository of 500 files, and a change of 300 lines in 10 of them that draws 5 findings.
"""

import argparse
import asyncio
import functools
import os
import re
import statistics
import tempfile
from pathlib import Path
from types import SimpleNamespace

from benchmarks.impact import time_impact
from benchmarks.processes import run_nitless
from tests.fakes.github.site import running_github
from tests.fakes.model import FakeModel, finding, findings
from tests.repos import WorkTree

FILES, CHANGED_FILES, FUNCTIONS = 500, 10, 15
IMPACT = "impact, in a running MCP server"


def path_of(number: int) -> str:
    return f"shop/part{number // 50}/module{number}.py"


def module(number: int, files: int, *, edited: bool) -> str:
    """Each function calls one in the next module. An edit changes one line of each."""
    following = (number + 1) % files
    lines = [f"from {path_of(following).removesuffix('.py').replace('/', '.')} import *"]
    for step in range(FUNCTIONS):
        total = f"total_{number}_{step} = sum(prices) {'/' if edited else '*'} len(prices)"
        lines += ["", "", f"def price_{number}_{step}(prices, rate):", f"    {total}"]
        lines += ["    if rate > 1:", "        raise ValueError(rate)", "    rounded = [round(p) for p in prices]"]
        lines += [f"    return total_{number}_{step} + price_{following}_{step}(rounded, rate)"]
    return "\n".join(lines) + "\n"


def one_finding_in_every_other_file(request):
    quoted = re.findall(r"(total_(\d*00)_0 = sum\(prices\) / len\(prices\))", request.text)
    return findings(*(finding(path_of(int(n)), 5, quote, severity="medium") for quote, n in dict.fromkeys(quoted)))


def answers(folder: Path, arguments: list[str]) -> list[str]:
    """Writes an outside agent's answer to each request, and gives the flags that name them."""
    flags, part, parts = [], 0, 1
    while (part := part + 1) <= parts:
        request = run_nitless([*arguments, "--print-prompt", "--part", str(part)], {}, folder / "work").output.decode()
        parts = int(found[1]) if (found := re.search(r"This change needs (\d+) requests", request)) else 1
        file, reply = folder / f"answer{part}.json", one_finding_in_every_other_file(SimpleNamespace(text=request))
        file.write_text(reply.text)
        flags += ["--answer", str(file)]
    return flags


def commands(folder: Path, site, scale: int):
    """Pairs of a label and a function that gives one run's arguments."""
    files, work = FILES * scale, WorkTree.create(folder / "work")
    work.commit({path_of(n): module(n, files, edited=False) for n in range(files)})
    work.git("gc", "--quiet")
    repo = site.create_repo(work)
    work.git("remote", "add", "origin", repo.clone_url)
    work.git("update-ref", "refs/remotes/origin/main", "HEAD")
    work.commit({path_of(n): module(n, files, edited=True) for n in range(0, files, FILES // CHANGED_FILES)})
    two_commits = ("--base", "HEAD~1", "--head", "HEAD")
    posted, branches = repo.open_pull(), (f"topic{n}" for n in range(1000))
    yield "--help", lambda: ["--help"]
    yield "review --help", lambda: ["review", "--help"]
    for form in ("text", "json", "markdown", "sarif"):
        yield f"review, two commits, as {form}", lambda form=form: ["review", *two_commits, "--format", form]
    for effort in ("quick", "default", "deep"):
        yield f"review --effort {effort}", lambda effort=effort: ["review", *two_commits, "--effort", effort]
    yield "review --print-prompt", lambda: ["review", *two_commits, "--print-prompt"]
    answered = functools.cache(lambda: answers(folder, ["review", *two_commits]))
    yield "review --answer", lambda: ["review", *two_commits, *answered()]
    yield "review, the work tree", lambda: ["review", "--base", "HEAD~1"]
    yield "review --staged", lambda: ["review", "--base", "HEAD~1", "--staged"]
    yield "context", lambda: ["context", *two_commits]
    yield "review PR_URL", lambda: ["review", posted.url]
    yield "review PR_URL --post", lambda: ["review", repo.open_pull(next(branches)).url, "--post"]
    yield "review PR_URL --post, again", lambda: ["review", posted.url, "--post"]
    yield "findings PR_URL", lambda: ["findings", posted.url]
    yield "stop-hook", lambda: ["stop-hook"]
    yield "doctor", lambda: ["doctor", f"{site.url}/{repo.name}"]
    yield "init", lambda: ["init", "--forge", "github", "--force"]


def measure(scale: int, runs: int, word: str) -> dict[str, str]:
    rows = {}
    with tempfile.TemporaryDirectory() as name, running_github(Path(name, "github")) as site, FakeModel() as model:
        model.always(one_finding_in_every_other_file)
        env = site.env() | model.env() | {"NITLESS_INPUT_PRICE": "0", "NITLESS_OUTPUT_PRICE": "0"}
        for label, arguments in commands(Path(name), site, scale):
            if word in label:
                _, *timed = (run_nitless(arguments(), env, Path(name, "work"), stdin=b"{}") for _ in range(runs + 1))
                seconds = statistics.median(run.seconds for run in timed)
                rows[label] = f"{seconds:.2f} s ({statistics.median(run.cpu_seconds for run in timed):.2f} s of CPU)"
        if word in IMPACT:
            rows[IMPACT] = "{:.2f} s ({:.2f} s of CPU)".format(*asyncio.run(time_impact(f"{name}/work", runs=runs)))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("word", nargs="?", default="")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=int, default=10)
    options = parser.parse_args()
    usual, large = (measure(scale, options.runs, options.word) for scale in (1, options.scale))
    for label in usual:
        print(f"{label:36} {usual[label]:30} {large[label]}")
    print(f"load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
