"""How long the Action's step takes on a fresh runner, and on one that has run it before.

Run from the project's root: python -m benchmarks.action_start
act runs the sample workflow on this host, against a fake GitHub and a model that answers at once.
A cold run includes installing the dependencies from your package index.
"""

import re
import statistics
import tempfile
from pathlib import Path

from tests.act import ROOT, Act
from tests.fakes.github.site import running_github
from tests.fakes.model import FakeModel, findings
from tests.pull_stories import DIVISION, open_pull
from tests.repos import WorkTree

RUNS = 3
# A runner keeps an action at one path from job to job. act does not, so the job links to one.
LINKED = 'run: ln -s "$ACTION_FOLDER" nitless\n      - uses: ./nitless'
WORKFLOW = (ROOT / "examples/review.yml").read_text().replace("uses: OWNER/nitless@main", LINKED)


def seconds_of_step(act, work):
    """By act's own clock, for the first review of a small pull request."""
    pr = open_pull(act.github, WorkTree.create(work))
    variables = {"PIP_NO_CACHE_DIR": "1", "NITLESS_DATA_DIR": act.home / "data", "ACTION_FOLDER": act.action}
    act.download()
    result = act.run(WORKFLOW, pr.repo, "pull_request", variables)
    assert len(pr.inline()) == 1, result.stdout + result.stderr
    minutes, number, unit = re.search(r"Main \./nitless \[(?:(\d+)m)?([\d.]+)(m?s)\]", result.stdout).groups()
    return 60 * int(minutes or 0) + float(number) / (1000 if unit == "ms" else 1)


def main():
    times = {"cold": [], "warm": []}
    with tempfile.TemporaryDirectory() as folder, FakeModel() as model, running_github(Path(folder, "hub")) as github:
        model.always(findings(DIVISION))
        for run in range(RUNS):
            act = Act(Path(folder, f"runner-{run}"), github, model)
            for name, seconds in times.items():
                seconds.append(seconds_of_step(act, Path(folder, f"{name}-{run}")))
    for name, seconds in times.items():
        print(f"{name}: median {statistics.median(seconds):.1f} s of {RUNS} runs, slowest {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
