"""How soon a mention reaches the model, what a step costs, and how much memory idle sessions hold.

Run from the project's root, with bwrap on PATH: python -m benchmarks.sessions CLONE
The files at CLONE's HEAD become a repository on a real Gitea. The model is a fake that answers at once.
"""

import itertools
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.fakes.model import FakeModel
from tests.gitea import running_gitea
from tests.repos import WorkTree
from tests.running_service import deployment
from tests.sessions import ends, shell

WARM_UP, IDLE, WITH_SANDBOX_EVERY = 10, 100, 5


def resident_mb(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def children(pid):
    return [child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()]


def run_session(service, repo, model, *, edits):
    """The seconds from the mention to the first model request, and between each request and the next."""
    times, steps = [], [shell("echo one >> NOTES"), shell("echo two >> NOTES")] if edits else []
    model.will(*(lambda _, reply=reply: times.append(time.perf_counter()) or reply for reply in (*steps, "Done.")))
    issue = repo.open_issue()
    times.append(time.perf_counter())
    issue.comment("@bot take a note")
    assert ends(service, issue).outcome == "done"
    return [later - earlier for earlier, later in itertools.pairwise(times)]


def show(what, seconds):
    print(f"{what}: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s, of {len(seconds)}")


def main(clone):
    with tempfile.TemporaryDirectory() as name, running_gitea(watched=False) as site, FakeModel() as model:
        work = WorkTree.create(Path(name, "work"))
        archive = subprocess.run(["git", "-C", clone, "archive", "HEAD"], capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", work.path], input=archive, check=True)
        work.commit()
        print(f"{len(work.git('ls-files').splitlines()):,} files, {len(archive) / 2**20:.0f} MB")
        with closing(deployment(Path(name), site.env() | model.env(), commands_per_hour=1000)) as service:
            repo, pid = service.start().watch(site.create_repo(work)), service.child.pid
            for number in range(WARM_UP):
                run_session(service, repo, model, edits=number % WITH_SANDBOX_EVERY == 0)
            before = resident_mb(pid)
            runs = [run_session(service, repo, model, edits=n % WITH_SANDBOX_EVERY == 0) for n in range(IDLE)]
            show("Mention to first model request", [run[0] for run in runs])
            show("First command, with the sandbox's start and a save", [run[1] for run in runs if run[1:]])
            show("Next command, with a save", [run[2] for run in runs if run[1:]])
            print(f"{IDLE} idle sessions: {before:.0f} MB, then {resident_mb(pid) - before:+.1f} MB")
            print(f"Processes that they hold: {len(children(pid))}")


if __name__ == "__main__":
    main(sys.argv[1])
