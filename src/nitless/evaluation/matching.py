"""Which finding is about which labelled problem."""

from collections.abc import Sequence

from nitless.core.finding import Finding
from nitless.evaluation.cases import LabelledProblem

NEAR_LINES = 3
MAX_FINDING_LINES = 20

# The index of the problem that each finding is about, or None.
Matches = tuple[int | None, ...]


def by_place(findings: Sequence[Finding], problems: Sequence[LabelledProblem]) -> Matches:
    """Pairs within `NEAR_LINES` lines, the nearest first."""
    distances = {
        (finding_index, problem_index): _distance(finding, problem)
        for finding_index, finding in enumerate(findings)
        for problem_index, problem in enumerate(problems)
    }
    near = [pair for pair, distance in distances.items() if distance <= NEAR_LINES]
    return one_to_one(sorted(near, key=lambda pair: distances[pair]), len(findings), problems)


def one_to_one(pairs: Sequence[tuple[int, int]], findings: int, problems: Sequence[LabelledProblem]) -> Matches:
    """Match each finding and each problem at most once. Defects are matched before other problems."""
    matches: list[int | None] = [None] * findings
    for finding, problem in sorted(pairs, key=lambda pair: not problems[pair[1]].is_defect):
        if matches[finding] is None and problem not in matches:
            matches[finding] = problem
    return tuple(matches)


def _distance(finding: Finding, problem: LabelledProblem) -> float:
    last = min(finding.end_line, finding.line + MAX_FINDING_LINES - 1)
    spans = [(finding.file, finding.line, last)] if finding.side == "new" else []
    spans += [(at.file, at.line, at.line) for at in (finding.cause, *finding.sites) if at and at.side == "new"]
    gaps = [
        max(label.span[0] - end, start - label.span[1], 0)
        for path, start, end in spans
        for label in problem.labels
        if label.path == path
    ]
    return min(gaps, default=float("inf"))
