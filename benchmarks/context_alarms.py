"""Run tracing and the checkers on real, whole commits and print each finding, to be read. Most commits break nothing.

python -m benchmarks.context_alarms COMMITS_EACH SEED CLONE...
"""

import random
import sys
from pathlib import Path

from benchmarks.with_checkers import with_checkers
from nitless.config.settings import Settings
from nitless.context.gather import gather_context
from nitless.core.change import Description, Revisions
from nitless.core.ignore import IgnoreRules
from nitless.git.diff import read_change
from nitless.git.local import open_clone

# A commit that deletes little cannot raise an alarm, and would flatter the rate.
DELETED_LINES = range(12, 3000)


def sweep(folder: Path, wanted: int, seed: int) -> None:
    done = alarms = cut = 0
    with open_clone(folder) as clone:
        repo = clone.repo
        listing = repo.run("rev-list", "--no-merges", "--min-parents=1", "--parents", "-12000", clone.commit("HEAD"))
        commits = [row.split() for row in listing.decode().splitlines()]
        random.Random(seed).shuffle(commits)
        for head, base in commits:
            change = read_change(repo, Revisions(base, head, base), Description(), IgnoreRules(()))
            if sum(line.sign == "-" for file in change.files for line in file.changed_lines()) not in DELETED_LINES:
                continue
            context = gather_context(repo, change, Settings(), 300_000, focus=())
            checked = with_checkers(repo, change, context)
            for gap in checked.gaps:
                print(f"  {head[:9]} not checked: {gap}", flush=True)
            for finding in checked.findings:
                print(f"{head[:9]} {finding.file}:{finding.line} {finding.title}: {finding.quote[:100]}", flush=True)
            done, alarms, cut = done + 1, alarms + bool(checked.findings), cut + bool(context.limits or checked.gaps)
            if done == wanted:
                break
    print(f"{folder}: {done} commits, {alarms} with a finding, {cut} met a limit", flush=True)


if __name__ == "__main__":
    for name in sys.argv[3:]:
        sweep(Path(name), int(sys.argv[1]), int(sys.argv[2]))
