"""Repeat the review-quality measurement of docs/measurements.md: review 57 public changes, and judge the findings.

    python -m benchmarks.quality CLONES AACR_FILE [--judge MODEL] [--peer COMMAND] [--total-cost-usd N] [--fresh]

CLONES holds a `git clone --mirror`, named OWNER+NAME, of each GitHub repository in quality.jsonl.
AACR_FILE is dataset/positive_samples.json from https://github.com/alibaba/aacr-bench, at commit 540dd9b.
The model and its key are set as for `nitless review`. Results are kept, so a second run goes on where the first
one stopped. After a change to the reviewer, pass --fresh.

The peer's command gets REPO, BASE, HEAD and the URL of an OpenAI-compatible server on loopback, and must print its
review on stdout. That server needs no key, and passes each request's text to the same model, under the same cap.
"""

import argparse
import hashlib
import os
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.quality_changes import BUG, CALLER, CHANGES_FILE, PULL, build_changes
from benchmarks.quality_peer import LISTING, Peer
from nitless.cli.options import terminal_layers
from nitless.cli.progress import show_progress
from nitless.config.folders import data_folder
from nitless.core.errors import InvalidReply, NitlessError, OverBudget
from nitless.core.signals import run_until_stopped
from nitless.core.text import decode, printable
from nitless.evaluation.evaluate import endpoint_of
from nitless.evaluation.judge import Judge, JudgeQuestion, described
from nitless.evaluation.matching import by_place
from nitless.evaluation.replay import Replay, Trial
from nitless.evaluation.result_cache import ResultCache
from nitless.evaluation.scores import defects_found, defects_in
from nitless.evaluation.sources import CaseLocator, LocatedCase
from nitless.llm.budget import Budget
from nitless.llm.endpoint import require_endpoint
from nitless.llm.schema import NUMBER
from nitless.net.client import new_client

CONTEXT_LINES = 100
REALITY = JudgeQuestion(
    """\
You check a code reviewer's findings against the change that they are about.
A finding is real only if the code shows a defect that behaves as the finding says. A matter of taste is not real, \
and neither is a guess that the code does not bear out.
Answer with JSON only, listing the numbers of the real findings: {"real": [1, 3]}""",
    "real",
    NUMBER,
)

ROWS = (
    ("{bugs} merged commits, each with a bug that a later commit fixed", "Names that bug", "{bugs_named}"),
    (
        "{callers} commits replayed with the edit to one calling file left out",
        "Names the broken caller",
        "{callers_named}",
    ),
    ("", "Of those, points to the line", "{callers_placed}"),
    ("{pulls} pull requests from AACR-Bench", "Findings that are real defects", "{real} of {findings}"),
    ("", "Defect and performance labels found", "{labels_found} of {labels}"),
    ("All {changes}", "Prompt tokens for a change", "{first_tokens:,.0f}, and {second_tokens:,.0f} in the second look"),
)


async def count_real(judge: Judge, located: LocatedCase, trial: Trial) -> int:
    findings = trial.run.findings
    if not findings:
        return 0

    def check(numbers: list[int]) -> None:
        if not all(1 <= number <= len(findings) for number in numbers):
            raise InvalidReply("a number belongs to no finding")

    diff = located.repo.run(
        "diff-tree", "-r", "-M", f"-U{CONTEXT_LINES}", located.revisions.base, located.revisions.head
    )
    data = f"{decode(diff)}\n{described(findings)}"
    return len(set(await judge.ask(REALITY, data, list[int], check, located.settings)))


async def tally(judge: Judge, trials: list[tuple[LocatedCase, Trial]]) -> Counter:
    """The figures that ROWS names."""
    figures = Counter(changes=len(trials))
    for located, trial in trials:
        case, found = located.case, defects_found(located.case, trial)
        if case.source == BUG:
            figures.update(bugs=1, bugs_named=found)
        elif case.source == CALLER:
            placed = any(match is not None for match in by_place(trial.run.findings, case.problems))
            figures.update(callers=1, callers_named=found, callers_placed=int(found and placed))
        elif case.source == PULL:
            real = await count_real(judge, located, trial)
            figures.update(pulls=1, real=real, findings=len(trial.matches), labels_found=found, labels=defects_in(case))
        for attempt in trial.run.usage.attempts:
            if attempt.purpose != LISTING:
                look = "second_tokens" if attempt.purpose.startswith("second look") else "first_tokens"
                figures[look] += attempt.prompt_tokens / len(trials)
    return figures


async def measure(
    changes: list[LocatedCase], options: argparse.Namespace, progress
) -> tuple[dict[str, Counter], list[str]]:
    """Each tool's figures on the changes that all tools reviewed, and what went wrong."""
    settings = changes[0].settings
    endpoint = require_endpoint(settings, os.environ)
    total, folder = Budget(options.total_cost_usd), data_folder(os.environ) / "eval"
    saved = ResultCache(folder, fresh=options.fresh)
    async with new_client() as http:
        judge = Judge(endpoint_of(settings, options.judge or endpoint.model, os.environ), total, saved, http)
        replays = {"nitless": Replay(total, saved, judge, http)}
        if options.peer:
            peers_own = ResultCache(folder / hashlib.sha256(options.peer.encode()).hexdigest(), fresh=options.fresh)
            replays["Peer"] = Replay(total, peers_own, judge, http, Peer(options.peer).review)
        reviewed, troubles = {}, []
        for tool, replay in replays.items():
            await replay.run(changes, [endpoint], settings.max_parallel_requests, progress)
            reviewed[tool] = {
                index: trial for (index, _), trial in replay.trials.items() if trial.run.status != "failed"
            }
            troubles += replay.notices
            troubles += [
                f"{tool}, {changes[index].case.name}: {trial.run.status}: {trial.run.reason}"
                for (index, _), trial in replay.trials.items()
                if trial.run.status != "complete"
            ]
        common = [index for index in range(len(changes)) if all(index in trials for trials in reviewed.values())]
        progress("Judging which findings are real")
        figures = {
            tool: await tally(judge, [(changes[index], trials[index]) for index in common])
            for tool, trials in reviewed.items()
        }
    print(f"This run used ${total.spent:.2f} of its cap.", file=sys.stderr)
    return figures, troubles


def print_table(figures: dict[str, Counter]) -> None:
    print(f"| Changes | Measure | {' | '.join(figures)} |")
    print("|---" * (2 + len(figures)) + "|")
    for changes, name, cell in ROWS:
        cells = [cell.format_map(of_tool).removesuffix(", and 0 in the second look") for of_tool in figures.values()]
        print(f"| {' | '.join([changes.format_map(figures['nitless']), name, *cells])} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clones", type=Path, metavar="CLONES")
    parser.add_argument("aacr_file", type=Path, metavar="AACR_FILE")
    parser.add_argument("--judge", metavar="MODEL", help="By default the model that reviews.")
    parser.add_argument("--peer", metavar="COMMAND")
    parser.add_argument("--total-cost-usd", type=float, default=20, metavar="N", help="The cap for this run: 20.")
    parser.add_argument("--fresh", action="store_true", help="Pay again for what earlier runs did.")
    parser.add_argument(
        "--changes", type=Path, default=CHANGES_FILE, metavar="FILE", help="Some lines of quality.jsonl."
    )
    options = parser.parse_args()
    with ExitStack() as stack, show_progress() as progress:
        sources = CaseLocator(options.clones, None, terminal_layers({}), data_folder(os.environ), stack)
        changes = build_changes(options.changes, options.aacr_file, sources)
        figures, troubles = run_until_stopped(measure(changes, options, progress))
    print_table(figures)
    for trouble in troubles:
        print(printable(trouble), file=sys.stderr)
    if figures["nitless"]["changes"] < len(changes):
        sys.exit(
            f"The table covers {figures['nitless']['changes']} of {len(changes)} changes. A second run tries the rest."
        )


if __name__ == "__main__":
    try:
        main()
    except OverBudget:
        sys.exit("Stopped at the cap. Run again to go on, or raise --total-cost-usd.")
    except NitlessError as error:
        sys.exit(str(error))
