"""The job summary: the review, what the model was shown, and what it cost."""

from collections import Counter

from nitless.core.report import Report
from nitless.core.text import count
from nitless.publish.markdown import MarkdownStyle, blocks, rows_that_fit
from nitless.publish.sanitise import code_span, line
from nitless.publish.status_comment import report_text
from nitless.publish.wording import dollars

_KINDS = {
    "diff": "Diff",
    "code": "Related code",
    "doc": "Related docs",
    "priority_doc": "Priority docs",
    "conventions": "Conventions",
}


def job_summary(report: Report, problem: str | None, *, with_cost: bool) -> str:
    style = MarkdownStyle()
    return blocks(
        f"**Not posted:** {line(problem)}" if problem else "",
        report_text(report, style),
        style.fold("What the model was shown", _context(report)),
        _costs(report) if with_cost and report.usage.calls else "",
    )


def _context(report: Report) -> str:
    if not report.context:
        return ""
    tokens = Counter[str]()
    for sent in report.context:
        tokens[sent.kind] += sent.tokens
    unknown = sum(dropped.reason == "unknown_file" for dropped in report.dropped)
    shown_as = {sent.path: f"shown as {_KINDS[sent.kind].lower()}" for sent in reversed(report.context)}
    coverage = [f"- {code_span(path)}: {shown_as.get(path, 'not shown')}" for path in report.priority_docs]
    budget = ["| Budget | Tokens |", "|---|--:|", *(f"| {name} | {tokens[kind]:,} |" for kind, name in _KINDS.items())]
    seen = [f"- {code_span(sent.path)}: {line(sent.why)}" for sent in report.context]
    return blocks(
        "\n".join(budget),
        f"Dropped for naming an unknown file: {count(unknown, 'finding')}.",
        blocks("Priority docs:", "\n".join(coverage)) if coverage else "",
        "Files seen:",
        rows_that_fit(seen, 100_000, "file"),
    )


def _costs(report: Report) -> str:
    rows = [
        f"| {attempt.purpose} | {line(attempt.model.replace('|', ' '))} | {attempt.result} | {attempt.prompt_tokens:,} "
        f"| {attempt.completion_tokens:,} | {'' if attempt.usd is None else dollars(attempt.usd)} |"
        for attempt in report.usage.attempts
    ]
    head = ["| Call | Model | Result | Prompt tokens | Completion tokens | USD |", "|---|---|---|--:|--:|--:|"]
    return blocks("#### Cost", "\n".join([*head, *rows]))
