"""One request in which a judge, not told who wrote what, groups a change's findings and checks them."""

import asyncio
import random
import re
from collections import defaultdict
from typing import Literal

from msgspec import Struct

from benchmarks.quality_peer import Listed
from benchmarks.quality_reviewers import Review
from nitless.context.layout.numbered_lines import numbered
from nitless.core.errors import InvalidReply
from nitless.core.text import decode, split_lines
from nitless.evaluation.judge import Judge, JudgeQuestion
from nitless.evaluation.sources import LocatedCase
from nitless.llm.schema import NUMBER, TEXT, list_of, record

DIFF_CONTEXT_LINES = 40
AROUND_LINES = 40
NAMED_FILE_LINES = 200
POOL = JudgeQuestion(
    """\
Several reviewers reported findings on one code change. Group the findings that describe the same fault, so that one \
fix would settle them all. Put every finding in exactly one group. Check each group against the code: that many \
findings say a thing is no evidence. Its verdict is one of:
- "serious": a real defect of this change, and a maintainer would insist on a fix before merging.
- "minor": a real defect of this change that could wait.
- "false": the code does not behave so, the change did not cause it or plainly intends it, or it is a matter of taste.
In `problems`, give the numbers of the labelled problems that describe the group's fault. The labels are incomplete, \
and are no evidence for a verdict.
Answer with JSON only: {"groups": [{"findings": [1, 4], "why": "…", "verdict": "serious", "problems": [2]}]}""",
    "groups",
    record(
        findings=list_of(NUMBER),
        why=TEXT,
        verdict={"type": "string", "enum": ["serious", "minor", "false"]},
        problems=list_of(NUMBER),
    ),
)
_PLACE = re.compile(r"([\w./-]+\.\w+)(?::(\d+))?")

Verdict = Literal["serious", "minor", "false"]


class Answer(Struct):
    findings: list[int]
    verdict: Verdict
    why: str = ""
    problems: list[int] = []


class Group(Struct):
    """The findings on one fault. `reviewers` has the author of each, and `problems` the labels' numbers, from 1."""

    verdict: Verdict
    why: str
    problems: list[int]
    reviewers: list[str]
    findings: list[Listed]


async def judge_pool(judge: Judge, located: LocatedCase, reviews: dict[str, Review]) -> list[Group]:
    pool = [(name, finding) for name in sorted(reviews) for finding in reviews[name].findings]
    if not pool:
        return []
    random.Random(located.revisions.head).shuffle(pool)  # The order must not tell who wrote what.

    def check(answers: list[Answer]) -> None:
        numbers = sorted(number for answer in answers for number in answer.findings)
        if numbers != list(range(1, len(pool) + 1)) or not all(answer.findings for answer in answers):
            raise InvalidReply(f"each finding from 1 to {len(pool)} must be in exactly one group")
        if not all(1 <= number <= len(located.case.problems) for answer in answers for number in answer.problems):
            raise InvalidReply("a number belongs to no labelled problem")

    data = await asyncio.to_thread(evidence, located, [finding for _, finding in pool])
    groups = []
    for answer in await judge.ask(POOL, data, list[Answer], check, located.settings):
        names, findings = zip(*(pool[number - 1] for number in answer.findings), strict=True)
        groups.append(Group(answer.verdict, answer.why, answer.problems, list(names), list(findings)))
    return groups


def evidence(located: LocatedCase, findings: list[Listed]) -> str:
    base, head = located.revisions.base, located.revisions.head
    diff = decode(located.repo.run("diff-tree", "-r", "-M", f"-U{DIFF_CONTEXT_LINES}", base, head))
    problems = enumerate(located.case.problems, 1)
    reports = enumerate(findings, 1)
    return "\n\n".join(
        [
            f"{located.case.repo} from {base} to {head}: {located.description.title}",
            diff,
            *named_code(located, findings, set(diff.split("\n"))),
            *(f"Problem {number}: {problem.text}\nAt {problem.locations}" for number, problem in problems),
            *(f"Finding {n}: {each.title}\nAt {each.file}:{each.line}\n{each.text}" for n, each in reports),
        ]
    )


def named_code(located: LocatedCase, findings: list[Listed], diff_rows: set[str]) -> list[str]:
    """The code at each place that a finding names, unless the diff shows it."""
    head = located.revisions.head
    paths = decode(located.repo.run("ls-tree", "-r", "-z", "--name-only", head)).split("\0")
    wanted: dict[str, set[int]] = defaultdict(set)
    for finding in findings:
        for name, line in [(finding.file, finding.line), *_PLACE.findall(finding.text)]:
            matches = [name] if name in paths else [path for path in paths if path.endswith(f"/{name}")]
            if name and len(matches) == 1:
                span = (int(line) - AROUND_LINES, int(line) + AROUND_LINES) if line else (1, NAMED_FILE_LINES)
                wanted[matches[0]].update(range(*span))
    excerpts = []
    for path, text in sorted(located.repo.read(head, wanted).items()):
        lines = split_lines(text)
        numbers = [number for number in wanted[path] if 1 <= number <= len(lines)]
        if any(diff_rows.isdisjoint((f" {lines[n - 1]}", f"+{lines[n - 1]}")) for n in numbers):
            excerpts.append("\n".join([f"{path}, after the change:", *numbered(lines, numbers)]))
    return excerpts
