"""Decide whether feedback on a session's pull request becomes its next prompt. Every refusal has a code."""

from typing import Literal

import msgspec
from msgspec import Struct

from nitless.config.sessions import SessionSettings
from nitless.core.pulls import User
from nitless.core.reason import Reason
from nitless.core.sessions import Prompt, Session
from nitless.policy.triggers import is_me

MAX_FEEDBACK_BYTES = 200_000
WINDOW_SECONDS = 86_400
OWN_REVIEWS_IN_A_ROW = 3  # A CI job with our token reviews each of our pushes.
_DELETED_ACCOUNT = "ghost"


class InlineFeedback(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An inline comment of a review."""

    path: str
    line: int | None = None
    body: str
    diff_hunk: str = ""
    is_reply: bool = False
    in_reply_to: str = ""


class FeedbackInput(Struct, frozen=True, kw_only=True):
    """A plain comment, or a whole review. What addresses the bot is left out, and sets `mentions_us`."""

    kind: Literal["comment", "review"]
    author: User
    state: str = "comment"
    body: str = ""
    remarks: tuple[InlineFeedback, ...] = ()
    mentions_us: bool = False

    def serialised(self) -> str:
        """JSON with no `<`, so that nothing in it can close the tag around it."""
        shown = {"kind": self.kind, "author": self.author.login, "state": self.state, "body": self.body}
        return msgspec.json.encode(shown | {"comments": self.remarks}).decode().replace("<", "\\u003c")


class SessionLoad(Struct, frozen=True):
    """What a session has waiting, and how many unattended turns it was given in the last 24 hours."""

    queued: int
    attempts: int


def why_autofix_off(settings: SessionSettings, *, is_served: bool, is_tracked: bool) -> Reason | None:
    """The reasons that can be found without a call to the forge."""
    if not (settings.autofix and is_served):
        return Reason("disabled", "Autofix is off for this repository.")
    if not is_tracked:
        return Reason("untracked_pull_request", "No session opened this pull request.")
    return None


def why_ignored(
    feedback: FeedbackInput, settings: SessionSettings, me: User, *, is_open: bool, can_write: bool
) -> Reason | None:
    if feedback.kind == "review" and not settings.autofix_reviews:
        return Reason("reviews_disabled", "`autofix_reviews` is off.")
    if feedback.kind == "comment" and not settings.autofix_comments:
        return Reason("pr_comments_disabled", "`autofix_comments` is off.")
    if not is_open:
        return Reason("pull_request_not_open", "The pull request is closed or merged.")
    if skip := _why_author_refused(feedback, settings, me, can_write):
        return skip
    is_empty = not (feedback.body.strip() or any(comment.body.strip() for comment in feedback.remarks))
    if feedback.mentions_us and is_empty:
        return Reason("explicit_mention", "It addresses nitless, so it is handled as a mention.")
    if feedback.state not in ("comment", "request_changes"):
        return NOT_ACTIONABLE
    if is_empty:
        return Reason("empty_feedback", "It asks for nothing.")
    if len(feedback.serialised().encode()) > MAX_FEEDBACK_BYTES:
        return Reason("feedback_too_large", f"It is over {MAX_FEEDBACK_BYTES:,} bytes. Send it in smaller reviews.")
    return None


def budget_left(session: Session, settings: SessionSettings) -> float | None:
    """The session's remaining budget, or None once it is used up. It may be 0, which is enough for a free model."""
    budget = settings.session_budget_usd
    return None if budget <= session.outgrown_usd or budget < session.usd else budget - session.usd


def why_full(session: Session, load: SessionLoad, settings: SessionSettings, prompt: Prompt) -> Reason | None:
    """What keeps a session from taking one more prompt, wherever it came from."""
    if budget_left(session, settings) is None and prompt.kind != "pr":
        return budget_exhausted(settings)
    if load.queued >= settings.max_queued_prompts:
        return Reason("queue_full", f"{load.queued} prompts are waiting already. Ask again once they are done.")
    if prompt.is_unattended and settings.autofix_attempts != "unlimited" and load.attempts >= settings.autofix_attempts:
        return Reason("attempt_limit", f"The session has had {load.attempts} unattended turns in 24 hours.")
    return None


def budget_exhausted(settings: SessionSettings) -> Reason:
    spent = f"This session has used up its budget of ${settings.session_budget_usd:g}."
    advice = "The operator can raise `session_budget_usd`, and set `input_price = 0` if the model is local and free"
    return Reason("budget_exhausted", f"{spent} {advice}; `!pr` still works.")


NOT_ACTIONABLE = Reason("review_state_not_actionable", "The review neither comments nor asks for changes.")
SESSION_CLOSED = Reason("session_closed", "The session is closed. A mention takes it up again.")
ONLY_OURSELVES = Reason(
    "attempt_limit", f"The last {OWN_REVIEWS_IN_A_ROW} turns answered our own reviews. A person must speak next."
)


def _why_author_refused(feedback: FeedbackInput, settings: SessionSettings, me: User, can_write: bool) -> Reason | None:
    author, is_ours = feedback.author, is_me(feedback.author, me)
    if author.login.lower() == _DELETED_ACCOUNT:
        return Reason("unsupported_author_type", "Its author is neither a user nor a bot.")
    if (author.is_bot or is_ours) and feedback.kind == "comment":
        return Reason("bot_pr_comment", "A bot's plain comment is never feedback.")
    if is_ours and not settings.autofix_own_reviews:
        return Reason("own_reviews_disabled", "`autofix_own_reviews` is off.")
    if (
        is_ours
        and not feedback.body.strip()
        and feedback.remarks
        and all(comment.is_reply for comment in feedback.remarks)
    ):
        return Reason("own_review_replies", "It holds only our own replies.")
    if author.is_bot and not is_ours and author.login.lower() not in map(str.lower, settings.autofix_bots):
        return Reason("bot_not_allowed", f"{author.login} is not in `autofix_bots`.")
    if not (author.is_bot or is_ours or can_write):
        return Reason("author_lacks_write_permission", f"{author.login} may not write to the repository.")
    return None
