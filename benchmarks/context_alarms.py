"""Run tracing and the checkers on random real commits and print each finding, to be read. Most break nothing.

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


def sweep(folder: Path, wanted: int, seed: int) -> None:
    done = altering = alarms = cut = 0
    with open_clone(folder) as clone:
        repo = clone.repo
        listing = repo.run("rev-list", "--no-merges", "--min-parents=1", "--parents", "-12000", clone.commit("HEAD"))
        commits = [row.split() for row in listing.decode().splitlines()]
        random.Random(seed).shuffle(commits)
        for head, base in commits:
            change = read_change(repo, Revisions(base, head, base), Description(), IgnoreRules(()))
            context = gather_context(repo, change, Settings(), 300_000, focus=())
            checked = with_checkers(repo, change, context)
            for gap in checked.gaps:
                print(f"  {head[:9]} not checked: {gap}", flush=True)
            for finding in checked.findings:
                print(f"{head[:9]} {finding.file}:{finding.line} {finding.title}: {finding.quote[:100]}", flush=True)
            done, alarms, cut = done + 1, alarms + bool(checked.findings), cut + bool(context.limits or checked.gaps)
            altering += any(symbol.changes_contract for symbol in context.symbols)
            if done == wanted:
                break
    counts = f"{done} commits, {altering} remove or alter a definition, {alarms} with a finding, {cut} met a limit"
    print(f"{folder}: {counts}", flush=True)


if __name__ == "__main__":
    for name in sys.argv[3:]:
        sweep(Path(name), int(sys.argv[1]), int(sys.argv[2]))
