"""How a session's cost grows with the repository, the transcript, the commits and the unpushed files.

Run from the project's root, with bwrap on PATH: python -m benchmarks.session_growth
Each figure is the processor time of this process and its children, so it includes the fake forge and the fake model.
"""

import asyncio
import contextlib
import os
import random
import tempfile
from pathlib import Path

from nitless.checks.run import run_checks
from nitless.config.settings import Settings
from nitless.core.change import Revisions
from tests.agent.conftest import open_bench
from tests.fakes.github.site import running_github
from tests.fakes.model import FakeModel
from tests.repos import WorkTree
from tests.sessions import Script, shell

FILES, STEPS, COMMITS = 1000, 10, 5


@contextlib.contextmanager
def timed(what):
    before = sum(os.times()[:4])
    yield
    print(f"{what}: {sum(os.times()[:4]) - before:.2f} s")


def repository(folder, files):
    words, work = random.Random(0), WorkTree.create(folder / "work")
    work.git("config", "gc.auto", "0")
    texts = ("".join(f"value_{words.getrandbits(40)} = {line}\n" for line in range(200)) for _ in range(files))
    work.commit({f"package{number // 25}/file{number}.py": text for number, text in enumerate(texts)})
    work.git("gc", "--quiet")
    return work


async def measure(folder, *, files=FILES, steps=STEPS, commits=COMMITS):
    print(f"\n{files:,} files of 5 kB, {steps} steps that print 4 kB each, {commits} commits")
    work = repository(folder, files)
    with running_github(folder / "github") as site, FakeModel() as model:
        agent = Script(model)
        async with open_bench(site, site.create_repo(work), model, folder) as bench:
            bench.session_settings["max_turn_steps"] = 2 * steps
            with timed("A question, with the first fetch"):
                await bench.turn()
            agent.will(*(shell(f"echo {step} >>NOTES; head -c 4000 package0/file0.py") for step in range(steps)))
            agent.will(shell(f"for n in $(seq {commits}); do echo $n >>NOTES; git add NOTES; git commit -qm $n; done"))
            with timed("A turn that changes a file in each step"):
                await bench.turn()
            with timed("A push and a pull request"):
                assert (await bench.turn(kind="pr")).opened
    base, head = work.git("rev-parse", "HEAD"), work.commit({"NOTES": "more\n"})
    with timed("One check on base and head"):
        settings = Settings(checks=("true",))
        run = await run_checks(work.repo, Revisions(base, head, base), settings, trusted=True, data_folder=folder)
    assert [check.head for check in run.results] == ["pass"]


async def measure_large_file(folder, *, megabytes, steps=8):
    print(f"\nAn unpushed file of {megabytes} MB that does not compress, {steps} steps that each change another")
    work = repository(folder, 10)
    with running_github(folder / "github") as site, FakeModel() as model:
        agent, small_steps = Script(model), [shell(f"echo {step} >>NOTES") for step in range(steps)]
        async with open_bench(site, site.create_repo(work), model, folder) as bench:
            await bench.turn()
            agent.will(shell(f"head -c {megabytes}M /dev/urandom >large"), *small_steps[1:])
            with timed("The turn that writes the file"):
                await bench.turn()
            agent.will(*small_steps)
            with timed("The next turn, on another worker"):
                await bench.turn()


if __name__ == "__main__":
    cases = [(measure, {}), (measure, {"files": 10 * FILES}), (measure, {"steps": 10 * STEPS, "commits": 10 * COMMITS})]
    cases += [(measure_large_file, {"megabytes": size}) for size in (0, 60)]
    for case, sizes in cases:
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(case(Path(scratch), **sizes))
