"""From trials to the figures that compare models."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, median

from msgspec import Struct

from nitless.evaluation.cases import Case
from nitless.evaluation.matching import NEAR_LINES
from nitless.evaluation.replay import Trial

Z_95 = 1.96


class Score(Struct, frozen=True, kw_only=True):
    """One model's results. Comments, tokens and `usd` (None if unknown) are means per change; seconds is the median."""

    model: str
    host: str
    changes: int
    failed: int
    partial: int
    skipped: int
    defects: int
    found: int
    recall: float | None
    recall_range: tuple[float, float] | None
    findings: int
    matched: int
    precision: float | None
    comments: float
    tokens: float
    usd: float | None
    seconds: float


class CaseRow(Struct, frozen=True):
    """One change, with each model's trial on it."""

    case: Case
    trials: dict[str, Trial]


class Evaluation(Struct, frozen=True, kw_only=True):
    """The result of `nitless eval`. `spent_usd` is what this run counted against its cap, estimates included."""

    method: str
    scores: tuple[Score, ...]
    rows: tuple[CaseRow, ...]
    listed: int
    unscored: tuple[str, ...]  # Models with no review to score.
    reused: int
    spent_usd: float
    notices: tuple[str, ...]


def method(judge: str | None, cases: Sequence[Case]) -> str:
    matching = (
        f"{judge} judged whether each finding describes a labelled problem, so the matches are model-labelled."
        if judge
        else f"A finding matches a label within {NEAR_LINES} lines of it, whatever it says; --judge compares meaning."
    )
    mined = any(label.origin in ("named", "blame") for case in cases for label in case.labels)
    return (
        f"{matching} Each finding and each label counts once. Recall is of defects, with its 95% range, and a failed "
        "review finds nothing. Precision is a floor: a finding with no label may still be right."
        + (" Labels come from blaming the lines that later fixes rewrote, and some will be wrong." if mined else "")
    )


def common_rows(cases: Sequence[Case], trials: Mapping[tuple[int, str], Trial], models: Sequence[str]) -> list[CaseRow]:
    """Models are compared only on the changes that all of them reviewed."""
    return [
        CaseRow(case, {model: trials[index, model] for model in models})
        for index, case in enumerate(cases)
        if models and all((index, model) in trials for model in models)
    ]


def defects_found(case: Case, trial: Trial) -> int:
    problems = case.problems
    return sum(problems[index].is_defect for index in trial.matches if index is not None)


def defects_in(case: Case) -> int:
    return sum(problem.is_defect for problem in case.problems)


def score(model: str, host: str, rows: Sequence[CaseRow]) -> Score:
    runs = [row.trials[model].run for row in rows]
    matches = [match for row in rows for match in row.trials[model].matches]
    matched = sum(match is not None for match in matches)
    defects = sum(defects_in(row.case) for row in rows)
    found = sum(defects_found(row.case, row.trials[model]) for row in rows)
    answered = [attempt for run in runs for attempt in run.usage.attempts if attempt.result in ("ok", "invalid")]
    priced = all(attempt.usd is not None for attempt in answered)
    return Score(
        model=model,
        host=host,
        changes=len(rows),
        failed=sum(run.status == "failed" for run in runs),
        partial=sum(run.status == "partial" for run in runs),
        skipped=sum(run.status == "skipped" for run in runs),
        defects=defects,
        found=found,
        recall=found / defects if defects else None,
        recall_range=_wilson(found, defects) if defects else None,
        findings=len(matches),
        matched=matched,
        precision=matched / len(matches) if matches else None,
        comments=len(matches) / len(rows),
        tokens=fmean(run.usage.prompt_tokens + run.usage.completion_tokens for run in runs),
        usd=fmean(run.usage.usd or 0 for run in runs) if priced else None,
        seconds=median(run.seconds for run in runs),
    )


def cells(score: Score) -> dict[str, tuple[str, str]]:
    """Each column's value and the detail shown under it, for both the terminal and the HTML page."""
    spread = "{:.0%} to {:.0%}".format(*score.recall_range) if score.recall_range else ""
    unfinished = {"failed": score.failed, "partial": score.partial, "skipped": score.skipped}
    status_counts = [f"{number} {status}" for status, number in unfinished.items() if number]
    return {
        "Model": (score.model, ", ".join([score.host, *status_counts])),
        "Recall": (_share(score.found, score.defects), spread),
        "Precision": (_share(score.matched, score.findings), "at least" if score.findings else ""),
        "Comments": (f"{score.comments:.1f}", "a change"),
        "Tokens": (f"{score.tokens:,.0f}", "a change"),
        "Cost": ("unknown", "no price") if score.usd is None else (f"${score.usd:.3f}", "a change"),
        "Time": (f"{score.seconds:.1f} s", "median"),
    }


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%} ({part}/{whole})" if whole else "n/a"


def _wilson(hits: int, tries: int) -> tuple[float, float]:
    centre = hits + Z_95**2 / 2
    margin = Z_95 * math.sqrt(hits * (tries - hits) / tries + Z_95**2 / 4)
    return max((centre - margin) / (tries + Z_95**2), 0), min((centre + margin) / (tries + Z_95**2), 1)
