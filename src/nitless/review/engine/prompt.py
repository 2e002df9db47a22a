"""Write the messages of a review. All untrusted text goes between markers that it cannot guess."""

import functools
import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from nitless.config.settings import Settings
from nitless.context.conventions import rules_for
from nitless.core.change import Description, FileDiff
from nitless.core.context import Excerpt, Part
from nitless.core.finding import Finding
from nitless.core.history import PostedFinding
from nitless.core.report import CheckResult
from nitless.core.secrets import redact
from nitless.core.text import clip
from nitless.llm.messages import Message
from nitless.review.engine.intent import intent_sections

PROMPTS = Path(__file__).with_name("prompts")
PHASES = {
    "correctness and security": "wrong results, crashes, broken callers, races, leaks and security holes",
    "conventions and design": "breaches of the team's conventions and rules, and design flaws with a concrete cost",
    "tests and docs": "tests that are wrong or miss a risky new path, and docs that the change makes untrue",
}
_MAX_BODY_CHARS = 6000
_MAX_PUSH_CHARS = 24_000
_MAX_FAILED_CHECKS, _CHECK_OUTPUT_CHARS = 4, 8000
MAX_EARLIER = 60


@functools.cache
def prompt_text(name: str) -> str:
    return (PROMPTS / f"{name}.md").read_text(encoding="utf-8").strip()


class Fence:
    """Wraps untrusted text in random markers, so that the text cannot pass for instructions."""

    def __init__(self, nonce: str | None = None) -> None:
        self.nonce = nonce or secrets.token_hex(6)

    @property
    def legend(self) -> str:
        return f"Data starts at a line `<<<{self.nonce}` and ends at a line `{self.nonce}>>>`."

    def __call__(self, text: str) -> str:
        while self.nonce in text:  # A model that has seen the nonce may repeat it.
            text = text.replace(self.nonce, "")
        return f"<<<{self.nonce}\n{text}\n{self.nonce}>>>"


class PromptBackground(Struct, frozen=True):
    """What every request of one review includes, besides its own part of the change."""

    description: Description
    conventions: Sequence[Excerpt] = ()
    earlier: Sequence[PostedFinding] = ()
    pushed: Sequence[FileDiff] = ()
    certain: Sequence[Finding] = ()  # Found without a model.
    checks: Sequence[CheckResult] = ()
    summary: str = ""  # From the last review.


def opening_messages(
    background: PromptBackground, part: Part, settings: Settings, fence: Fence
) -> tuple[Message, Message]:
    """The prefix that all phases and verification share, so that a provider can cache it."""
    rules = [f"- {rule.name}: {rule.text}" for rule in rules_for(part.changed_paths, settings.rules)]
    system = [
        prompt_text("system"),
        prompt_text("tools") if settings.lookup_rounds else "",
        "\n".join(["The team's rules for these files:", *rules]) if rules else "",
        settings.review_instructions,
    ]
    passed = [check.command for check in background.checks if check.head == "pass"]
    sections = {
        "The team's conventions": _excerpts(background.conventions, "conventions"),
        "What the author says": _description(background.description),
        **intent_sections(background.description),
        "Documents": _excerpts(part.excerpts, "priority_doc", "doc"),
        "The change": _excerpts(part.excerpts, "diff"),
        "Code outside the diff, as it is after the change": _excerpts(part.excerpts, "code"),
        "Notes": "\n".join(part.notes),
        "Checks that passed": "\n".join(passed),
        "Checks that fail. Their output is reported already: use it as evidence, and look for what it misses": (
            _failed_checks(background.checks)
        ),
        "Already reported by a static check; do not repeat": "\n".join(map(_one_line, background.certain[:30])),
        "Summary of the change at the last review": background.summary,
        "Earlier findings": _earlier(background.earlier, part),
        "What the latest push changed": _push(background.pushed, part),
    }
    data = [fence.legend, *(f"## {title}\n{fence(text)}" for title, text in sections.items() if text)]
    instructions = "\n\n".join(filter(None, system))
    return Message("system", instructions), Message("user", "\n\n".join(data), cache=True)


def task_message(
    background: PromptBackground, phase: str | None, found: Sequence[Finding], fence: Fence, approach: str = ""
) -> Message:
    """`approach` names a prompt that says how to read the change."""
    lines = [
        f"Review the change for {phase} only: {PHASES[phase]}." if phase else "Review the change.",
        prompt_text(approach) if approach else "",
        prompt_text("walkthrough") if not approach and phase in (None, next(iter(PHASES))) else "",
        prompt_text("issues") if background.description.issues else "",
        prompt_text("push") if background.pushed else "",
        prompt_text("earlier") if background.earlier else "",
    ]
    if found:
        lines.append(
            "Do not repeat these, found a moment ago:\n" + fence("\n".join(map(_one_line, found[:MAX_EARLIER])))
        )
    return Message("user", "\n\n".join(filter(None, lines)))


def recheck_task() -> Message:
    """For a part that holds no diff, only the code of earlier findings."""
    return Message("user", f"Judge the earlier findings again, and report no new one.\n\n{prompt_text('earlier')}")


def verification_message(candidates: Sequence[Finding], fence: Fence) -> Message:
    listing = "\n\n".join(
        f"id {number}: {_one_line(finding)}\n{finding.quote}\nScenario: {finding.failure_scenario}"
        for number, finding in enumerate(candidates, 1)
    )
    return Message("user", f"## Candidate findings\n{fence(listing)}\n\n{prompt_text('verification')}")


def _excerpts(excerpts: Iterable[Excerpt], *kinds: str) -> str:
    return "\n\n".join(f"### {e.path} ({e.why})\n{e.text}" for e in excerpts if e.kind in kinds)


def _failed_checks(checks: Sequence[CheckResult]) -> str:
    """The failed checks, first those that the change broke. An output's end is kept, since summaries are there."""
    failed = sorted((check for check in checks if check.head == "fail"), key=lambda check: not check.is_broken)
    failed = failed[:_MAX_FAILED_CHECKS]
    return "\n\n".join(
        f"$ {clip(check.command, 200)}\n({'passes' if check.is_broken else 'does not pass'} without the change)\n"
        + redact(check.output)[-(_CHECK_OUTPUT_CHARS // len(failed)) :]
        for check in failed
    )


def _description(description: Description) -> str:
    branches = f"{description.head_branch} into {description.base_branch}" if description.head_branch else ""
    fields = {"Title": clip(description.title, 300), "Author": description.author, "Branch": branches}
    heading = [f"{name}: {value}" for name, value in fields.items() if value]
    return "\n".join([*heading, clip(description.body, _MAX_BODY_CHARS)]).strip()


def _one_line(finding: Finding) -> str:
    return f"{finding.place}: {finding.title}"


def _earlier(earlier: Sequence[PostedFinding], part: Part) -> str:
    shown = {excerpt.path for excerpt in part.excerpts}
    nearest = sorted(earlier, key=lambda posted: (posted.finding.file not in shown, posted.state != "open"))
    return "\n".join(
        f"id {posted.finding.fingerprint} ({_state(posted)}): {_one_line(posted.finding)}"
        + (f". {clip(posted.finding.failure_scenario, 300)}" if _state(posted) == "open" else "")
        + (f". Dismissed with: {posted.why_dismissed}" if posted.why_dismissed else "")
        for posted in nearest[:MAX_EARLIER]
    )


def _state(posted: PostedFinding) -> str:
    """A thread resolved with no reply may mean a fix, so its finding is shown as open: the model judges only those."""
    return "open" if posted.only_resolved and not posted.why_dismissed else posted.state


def _push(pushed: Sequence[FileDiff], part: Part) -> str:
    rows = []
    for file in sorted(pushed, key=lambda file: file.path not in part.changed_paths):
        rows.append(f"### {file.path}")
        rows += [f"{place} {line.sign}{clip(line.text, 200)}" for place, line in file.edits()]
    return clip("\n".join(rows), _MAX_PUSH_CHARS)
