"""Measure reviewers by pooling: all review the same changes, and a blind judge groups and checks their findings.

    python -m benchmarks.quality CASES CLONES RESULTS [--reviewers default,deep,agent] [--only 1-10,14]

CASES is a file of labelled changes, as for `nitless eval`. CLONES holds a clone of each repository, named OWNER+NAME.
The model and its key are set as for `nitless review`, and every reviewer gets that model.

Each review is saved as RESULTS/REVIEWER/HEAD.json, where HEAD is the first 12 characters of the head commit. A second
run goes on where the first one stopped. To review again, delete the file. The judge is asked once for each change, and
again only if its findings differ. RESULTS/judged/HEAD.json shows its groups.

The reviewers:
  quick, default, deep  nitless at that effort
  agent                 the model with the whole tree, and no instructions but to find every defect
  peer                  the command --peer. It gets REPO, BASE, HEAD and the URL of an OpenAI-compatible server on
                        loopback, which needs no key, and must print its review on stdout
  any other name        an outside reviewer. Put its findings in RESULTS/NAME/HEAD.json yourself:
                        {"findings": [{"title": "...", "text": "...", "file": "src/a.py", "line": 12}]}
"""

import argparse
import asyncio
import os
import re
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import msgspec
from msgspec import Struct

from benchmarks.quality_judge import Group, judge_pool
from benchmarks.quality_reviewers import Review, Reviewers
from nitless.cli.options import terminal_layers
from nitless.config.folders import data_folder
from nitless.core.errors import NitlessError, UsageError
from nitless.core.signals import run_until_stopped
from nitless.core.text import printable
from nitless.evaluation.cases import Case, read_cases
from nitless.evaluation.evaluate import endpoint_of
from nitless.evaluation.judge import Judge
from nitless.evaluation.result_cache import ResultCache
from nitless.evaluation.sources import CaseLocator, CaseUnavailable, LocatedCase
from nitless.llm.budget import Budget
from nitless.llm.endpoint import require_endpoint
from nitless.net.client import new_client


class JudgedChange(Struct):
    """One change's reviews by reviewer, and their findings as the judge grouped them."""

    case: Case
    reviews: dict[str, Review]
    groups: list[Group]


def row(name: str, changes: list[JudgedChange]) -> dict[str, str]:
    """One reviewer's figures. A defect counts once, however many of the reviewer's findings name it."""
    groups = [group for change in changes for group in change.groups]
    reviews = [change.reviews[name] for change in changes]

    def found(verdict: str) -> str:
        pool = [group for group in groups if group.verdict == verdict]
        return share(sum(name in group.reviewers for group in pool), len(pool))

    true = sum(group.reviewers.count(name) for group in groups if group.verdict != "false")
    labels = recalled = 0
    for change in changes:
        defects = {number for number, problem in enumerate(change.case.problems, 1) if problem.is_defect}
        labels += len(defects)
        recalled += len(defects & {n for group in change.groups if name in group.reviewers for n in group.problems})
    tokens, calls = sum(review.prompt_tokens for review in reviews), [review.calls for review in reviews]
    cacheable = sum(review.cacheable_tokens for review in reviews)
    inline = sum(len(review.findings) - review.folded for review in reviews)
    return {
        "Reviewer": name,
        "Serious": found("serious"),
        "Minor": found("minor"),
        "True": share(true, sum(len(review.findings) for review in reviews)),
        "Labels": share(recalled, labels),
        "Inline comments": f"{inline / len(reviews):.1f}",
        "Prompt tokens": f"{tokens / len(reviews):,.0f}" if tokens else "",
        "Cacheable": f"{cacheable / tokens:.0%}" if tokens else "",
        "Calls, median": f"{statistics.median(calls):g}" if any(calls) else "",
    }


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "0 of 0"


def print_table(names: list[str], changes: list[JudgedChange]) -> None:
    rows = [row(name, changes) for name in names]
    for cells in (rows[0], ["---"] * len(rows[0]), *(each.values() for each in rows)):
        print(f"| {' | '.join(cells)} |")
    print(f"\nChanges: {len(changes)}. Comments and tokens are means for a change. All of it is model-labelled.")


async def measure(changes: list[LocatedCase], options: argparse.Namespace) -> list[JudgedChange | None]:
    """None for a change that is not judged: all of its reviews must be there first."""
    # The peer holds a thread for as long as it waits for the model.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(options.parallel + 4))
    settings, total, slots = changes[0].settings, Budget(options.total_cost_usd), asyncio.Semaphore(options.parallel)
    endpoint = require_endpoint(settings, os.environ)
    reviewers = Reviewers(endpoint, total, options.results, options.peer)
    cache = ResultCache(options.results / "judged" / "answers", fresh=False)

    async def attempt(what: str, located: LocatedCase, work: Callable):
        async with slots:
            try:
                return await work()
            except NitlessError as error:
                print(printable(f"{located.revisions.head[:12]}, {what}: {error}"), file=sys.stderr)
                return None

    async def review_and_judge(located: LocatedCase) -> JudgedChange | None:
        names = options.reviewers
        done = await asyncio.gather(*(attempt(n, located, lambda n=n: reviewers.review(n, located)) for n in names))
        if options.no_judge or None in done:
            return None
        reviews = dict(zip(names, done, strict=True))
        groups = await attempt("judge", located, lambda: judge_pool(judge, located, reviews))
        if groups is None:
            return None
        file = options.results / "judged" / f"{located.revisions.head[:12]}.json"
        file.write_bytes(msgspec.json.format(msgspec.json.encode(groups)))
        return JudgedChange(located.case, reviews, groups)

    async with new_client() as http:
        judge = Judge(endpoint_of(settings, options.judge or endpoint.model, os.environ), total, cache, http)
        return await asyncio.gather(*map(review_and_judge, changes))


def chosen(cases: list[Case], only: str | None) -> list[Case]:
    if only is None:
        return cases
    numbers: dict[int, None] = {}
    for part in only.split(","):
        found = re.fullmatch(r"(\d+)(?:-(\d+))?", part.strip())
        if not (found and 1 <= int(found[1]) <= int(found[2] or found[1]) <= len(cases)):
            raise UsageError(f"--only takes numbers from 1 to {len(cases)}, such as 1-10,14, and not {part!r}.")
        numbers |= dict.fromkeys(range(int(found[1]), int(found[2] or found[1]) + 1))
    return [cases[number - 1] for number in numbers]


def locate(sources: CaseLocator, case: Case) -> LocatedCase:
    try:
        return sources.locate(case)
    except CaseUnavailable as error:
        raise UsageError(f"{case.name} cannot be reviewed: {error}") from error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("cases", "clones", "results"):
        parser.add_argument(name, type=Path, metavar=name.upper())
    parser.add_argument("--reviewers", type=lambda text: text.split(","), default="quick,default,deep,agent")
    parser.add_argument("--only", metavar="NUMBERS", help="Some of the cases, counted from 1.")
    parser.add_argument("--peer", metavar="COMMAND")
    parser.add_argument("--judge", metavar="MODEL", help="By default the model that reviews.")
    parser.add_argument("--no-judge", action="store_true", help="Only review, as when more reviewers are to come.")
    parser.add_argument("--parallel", type=int, default=4, metavar="N", help="Reviews at once: 4.")
    parser.add_argument("--total-cost-usd", type=float, default=20, metavar="N", help="The cap for this run: 20.")
    options = parser.parse_args()
    cases = chosen(read_cases(options.cases), options.only)
    if options.parallel < 1 or not cases:
        parser.error("give at least one case, and a --parallel of 1 or more")
    with ExitStack() as stack:
        sources = CaseLocator(options.clones, None, terminal_layers({}), data_folder(os.environ), stack)
        judged = list(filter(None, run_until_stopped(measure([locate(sources, case) for case in cases], options))))
    if judged:
        print_table(options.reviewers, judged)
    if len(judged) < len(cases) and not options.no_judge:
        sys.exit(f"{len(judged)} of {len(cases)} changes are judged. A second run tries the rest.")


if __name__ == "__main__":
    try:
        main()
    except NitlessError as error:
        sys.exit(str(error))
