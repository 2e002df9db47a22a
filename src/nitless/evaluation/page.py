"""An evaluation as one HTML file that needs nothing else and runs no script."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from nitless.core.finding import Finding
from nitless.core.text import clip, count, printable
from nitless.evaluation.cases import Case, LabelledProblem
from nitless.evaluation.replay import Trial
from nitless.evaluation.scores import CaseRow, Evaluation, Score, cells, defects_found, defects_in

HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>nitless eval</title>"""


class SafeHtml(str):
    """Text that is already safe. `tag` escapes everything else."""


def tag(name: str, *content: str | Iterable[str], **attributes: str) -> SafeHtml:
    """`name` may carry classes, as in `p.quiet`."""
    parts = [part for item in content for part in ([item] if isinstance(item, str) else item)]
    inner = "".join(part if isinstance(part, SafeHtml) else escape(printable(part)) for part in parts)
    element, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    opening = "".join(f' {key}="{escape(value)}"' for key, value in attributes.items())
    return SafeHtml(f"<{element}{opening}>{inner}</{element}>")


def render(evaluation: Evaluation) -> str:
    scores, rows = evaluation.scores, evaluation.rows
    sources = sorted({row.case.source for row in rows} - {"", "history"})
    facts = [count(len(scores), "model"), count(len(rows), "change"), count(scores[0].defects, "known defect")]
    names = (tag("span.mark", score.model, title=score.model) for score in scores)
    body = tag(
        "main",
        tag("p.brand", "nitless eval"),
        tag("h1", "What each model found"),
        tag("p.quiet", " · ".join(facts + [f"labels from {source}" for source in sources])),
        (tag("p.notice", notice) for notice in evaluation.notices),
        tag("div.card", _table(scores)),
        tag("p.quiet.method", evaluation.method),
        tag("h2", "Defects found in each change"),
        tag("div.card", tag("div.line.heading", tag("span.title", "Change"), names), map(_change, rows)),
    )
    return f"{HEAD}<style>{Path(__file__).with_name('page.css').read_text(encoding='utf-8')}</style>{body}</html>\n"


def _table(scores: Sequence[Score]) -> SafeHtml:
    rows = []
    for score in scores:
        bars = {"Recall": _bar(score.recall, score.recall_range), "Precision": _bar(score.precision, None)}
        row = (
            tag("td", tag("b", value), bars.get(name, ""), tag("small", detail))
            for name, (value, detail) in cells(score).items()
        )
        rows.append(tag("tr", row))
    return tag("table", tag("tr", (tag("th", name, scope="col") for name in cells(scores[0]))), rows)


def _bar(share: float | None, spread: tuple[float, float] | None) -> SafeHtml:
    whisker = tag("span.spread", style=f"left:{spread[0]:.1%};right:{1 - spread[1]:.1%}") if spread else ""
    return tag("span.bar", tag("span.fill", style=f"width:{share or 0:.1%}"), whisker)


def _change(row: CaseRow) -> SafeHtml:
    case = row.case
    title = tag("span.title", clip(case.title, 200) or "Untitled change", tag("small", case.name))
    summary = tag("summary.line", title, (_mark(case, trial) for trial in row.trials.values()))
    is_link = case.source_url.startswith(("https://", "http://"))
    link = tag("p", tag("a", case.source_url, href=case.source_url, rel="noreferrer")) if is_link else ""
    known = tag("ol", map(_problem, case.problems)) if case.labels else tag("p.quiet", "None: this change is clean.")
    reviews = (_review(model, trial) for model, trial in row.trials.items())
    return tag("details", summary, tag("div.inside", link, tag("h3", "Known problems"), known, reviews))


def _mark(case: Case, trial: Trial) -> SafeHtml:
    found, defects, others = defects_found(case, trial), defects_in(case), trial.matches.count(None)
    if trial.run.status in ("failed", "skipped"):
        pill = tag("span.pill.bad", trial.run.status)
    else:
        pill = tag("span.pill.good" if found else "span.pill", f"{found} of {defects}")
    return tag("span.mark", pill, tag("small", f"+{others} unlabelled") if others else "")


def _problem(problem: LabelledProblem) -> SafeHtml:
    notes = [problem.locations, problem.category, f"fixed by {problem.fixed_by[:10]}" if problem.fixed_by else ""]
    return tag("li", clip(problem.text, 1000), tag("small", " · ".join(filter(None, notes))))


def _review(model: str, trial: Trial) -> SafeHtml:
    run = trial.run
    state = tag("p.notice", f"{run.status.capitalize()}: {run.reason}") if run.reason else ""
    findings = [_finding(finding, match) for finding, match in zip(run.findings, trial.matches, strict=True)]
    return tag("section", tag("h3", model), state, findings or ("" if run.reason else tag("p.quiet", "No findings.")))


def _finding(finding: Finding, match: int | None) -> SafeHtml:
    pill = tag("span.pill", "no label") if match is None else tag("span.pill.good", f"problem {match + 1}")
    return tag(
        "article",
        tag("p", tag("b", finding.title), " ", pill, tag("small", f"{finding.place} · {finding.severity}")),
        tag("pre", clip(finding.quote, 1000)),
        tag("p", finding.failure_scenario),
    )
