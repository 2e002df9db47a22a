"""The text of a finding's comment, and of a review's body."""

import re
from pathlib import PurePosixPath

from nitless.core.finding import CodeLocation, Finding, Proof, Severity, by_severity
from nitless.core.report import CheckResult, Report, Verdict
from nitless.core.secrets import STILL_TO_ROTATE
from nitless.core.text import clip, count
from nitless.publish.anchors import Placement
from nitless.publish.markdown import MarkdownStyle, blocks, rows_that_fit
from nitless.publish.sanitise import code_block, code_span, exact_block, line, prose
from nitless.publish.wording import check_state

STRUCTURAL = "structural check"
_OUTPUT_CHARS = 4000
_QUOTE_CHARS = 3000
_LONGEST_SUGGESTION = 100  # In lines. A forge may apply a longer suggestion to fewer lines than it is meant for.
_SITES_CHARS = 6000
_BANNER = re.compile(
    rf"\A\*\*(?:Fixed\*\* in `\w+`\.(?: {STILL_TO_ROTATE})?|Open again\*\*, though.*|Withdrawn\.\*\*)\s*"
)
WITHDRAWN_BANNER = "**Withdrawn.**"
STUCK_BANNER = "**Open again**, though nitless may not reopen this thread. To dismiss it, reply `/nitless:dismiss`."
_HEADING = re.compile(r"^#{1,3} +(.+)\n", re.MULTILINE)


def finding_text(finding: Finding, placement: Placement | None, style: MarkdownStyle) -> str:
    fit = placement.fit if placement else None
    tags = [finding.severity, line(finding.category)]
    tags += [f"rule {code_span(finding.rule)}"] if finding.rule else []
    tags += [] if finding.introduced else ["older than this change"]
    sites = [f"- {style.link(site)}" for site in finding.sites]
    return blocks(
        f"**{line(finding.title)}** ({', '.join(tags)})",
        prose(finding.failure_scenario),
        "" if fit == "exact" else _quoted_location(finding, "This line breaks" if fit == "cause" else "At", style),
        blocks("Also at:", rows_that_fit(sites, _SITES_CHARS, "place")) if sites else "",
        prose(f"Fix: {finding.suggestion}") if finding.suggestion else "",
        _fix(finding, fit == "exact", style),
        _proof(finding.proof, style) if finding.proof else "",
    )


def finding_comment(finding: Finding, placement: Placement | None, style: MarkdownStyle) -> str:
    found_by = finding.model or {"secret": "secret scan", "check": "check output"}.get(finding.source, STRUCTURAL)
    return blocks(finding_text(finding, placement, style), style.byline(found_by))


def fixed_banner(finding: Finding, commit: str) -> str:
    banner = f"**Fixed** in `{commit[:10]}`."
    return f"{banner} {STILL_TO_ROTATE}" if finding.source == "secret" else banner


def with_banner(text: str, banner: str) -> str:
    """A posted comment's text under this banner, in place of the one that it had."""
    return blocks(banner, _BANNER.sub("", text))


def review_text(report: Report, verdict: Verdict | None, block_on: Severity, style: MarkdownStyle) -> str:
    """Empty unless there is a verdict to explain or a check that fails."""
    room = style.capabilities.max_body // 5
    parts = []
    if verdict:
        parts += [_VERDICTS[verdict], prose(report.summary), _action_items(report, block_on, style, room)]
    parts.append(checks_text([check for check in report.checks if check.head in ("fail", "error")], style, room * 2))
    return blocks(*parts, style.byline(author(report))) if any(parts) else ""


def comments_only_text(findings: int, head: str) -> str:
    """The body of a review that holds only comments. Without one, Gitea shows "No description provided."."""
    return f"{count(findings, 'new finding')} at `{head[:10]}`."


def checks_text(checks: list[CheckResult], style: MarkdownStyle, room: int) -> str:
    rows = [
        blocks(
            f"{code_span(clip(check.command, 200))} {check_state(check)}",
            style.fold("Output", code_block(check.output[-_OUTPUT_CHARS:]))
            if check.head != "pass" and check.output
            else "",
        )
        for check in checks
    ]
    return rows_that_fit(rows, room, "check", "\n\n")


def write_up_text(report: Report, style: MarkdownStyle) -> str:
    opening, *rest = _HEADING.split(report.write_up)
    room = style.capabilities.max_body * 3 // 4
    folds = [
        style.fold(re.sub(r"[^\w ,:-]", "", title)[:100], prose(clip(text, room // 3)))
        for title, text in zip(rest[::2], rest[1::2], strict=True)
    ]
    sections = list(filter(None, [prose(clip(opening, room // 3)), *folds]))
    return blocks(rows_that_fit(sections, room, "section", "\n\n"), style.byline(author(report)))


def author(report: Report) -> str:
    has_run = report.status in ("complete", "partial") or report.findings
    return ", ".join(report.usage.models_used) or report.model or (STRUCTURAL if has_run else "no model")


_VERDICTS = {
    "approve": "**Approved.** The review is complete, and nothing in it blocks this change.",
    "comment": "**Nothing blocks this change.**",
    "request_changes": "**Changes requested.**",
}


def _action_items(report: Report, block_on: Severity, style: MarkdownStyle, room: int) -> str:
    def label(finding: Finding) -> str:
        return "Required" if finding.reaches(block_on) else "Suggested"

    shown = [finding for finding in by_severity(report.findings + report.still_open) if not finding.is_whole_check]
    rows = [f"- {label(f)}: {line(f.title)} at {style.link(CodeLocation(f.file, f.line, f.side))}" for f in shown]
    return rows_that_fit(rows, room, "finding")


def _quoted_location(finding: Finding, lead: str, style: MarkdownStyle) -> str:
    place = style.link(CodeLocation(finding.file, finding.line, finding.side))
    if not finding.quote:
        return ""
    return blocks(f"{lead} {place}:", code_block(clip(finding.quote, _QUOTE_CHARS), _language(finding.file)))


def _fix(finding: Finding, is_exact: bool, style: MarkdownStyle) -> str:
    if finding.replacement is None:
        return ""
    text = finding.replacement.replace("\r\n", "\n")
    if not (is_exact and style.capabilities.suggestions) or finding.end_line - finding.line > _LONGEST_SUGGESTION:
        return code_block(text, _language(finding.file))
    offsets = f":-{finding.end_line - finding.line}+0" if style.capabilities.suggestions == "offsets" else ""
    return exact_block(text, f"suggestion{offsets}")


def _proof(proof: Proof, style: MarkdownStyle) -> str:
    title = "Reproduced: passes on the base, fails with this change" if proof.reproduced else "Not reproduced"
    fix = {True: "It passes with the suggested fix.", False: "It still fails with the suggested fix.", None: ""}
    shown = (code_block(clip(proof.command, _OUTPUT_CHARS), "sh"), code_block(proof.output[-_OUTPUT_CHARS:]))
    return style.fold(title, blocks(*shown, fix[proof.fix_passes]))


def _language(path: str) -> str:
    suffix = PurePosixPath(path).suffix[1:].lower()
    # A longer suffix could be a code block language that a forge acts on, such as `suggestion` or `mermaid`.
    return suffix if re.fullmatch(r"[a-z]{1,5}", suffix) and suffix not in ("math", "stl", "glql") else ""
