"""Tell a question from a request for work, and say who may steer a session.

The words only choose the kind of turn. What protects the work is that a guest's turn has no tool that changes it.
"""

import re
from typing import Literal

from nitless.core.pulls import Pull
from nitless.core.sessions import Session
from nitless.policy.triggers import SESSION_BRANCHES

_MAX_CHARS = 2000
_PLEASANTRY = re.compile(
    r"""(?: (?:(?:many\ )?thanks? (?:\ you)? | thx | ty | tysm | cheers | merci | danke | gracias)
        (?:\W+(?:a\ lot | (?:so|very)\ much | again | for\ (?:the|your)\ \w+))*+
      | perfect | cool | awesome | excellent | lgtm | (?:looks|sounds)\ good(?:\ to\ me)?
      | (?:good|nice|great)\ (?:catch|point|work|job|find) | great | nice
      | got\ it | makes\ sense | understood | fixed | well\ done | much\ appreciated
      | that\ (?:helps|works|helped|worked) | :[\w+-]+: | \+1 | [\W_] )*+""",
    re.IGNORECASE | re.VERBOSE,
)
_WORK = (
    r"fix|add|change|remove|delete|rename|refactor|implement|update|write|rewrite|make|create|move|replace|revert|open"
    r"|push|commit|apply|bump|upgrade|merge|rebase|use|drop|extract|split|convert|handle|address|resolve|do"
)
_ASKS_FOR_WORK = re.compile(
    rf"(?:^|[.!?\n]\s*)(?:(?:please|also|now|then|and)\W+)*(?:{_WORK})\b(?! (?:we|you|i|they|these|those)\b)"
    rf"|\b(?<!how )(?<!why )(?<!what )(?<!where )(?:(?:can|could|would|will) you|please)"
    rf"(?: (?:please|also|just))* (?:{_WORK})\b",
    re.IGNORECASE,
)
_ASKS = re.compile(
    r"[?\uff1f\u061f](?!\w)|^\W*(?:please\W+)?(?:why|what|how|where|which|who|explain|tell me|describe|summari[sz]e)\b",
    re.IGNORECASE,
)
_FIX = re.compile(r"\W*(?:please\W+)?fix(?: (?:it|this|that))?(?:\W+please)?\W*", re.IGNORECASE)
_NAMES_SOMEONE = re.compile(r"(?<![\w@])@[\w{]")
_CODE_OR_QUOTE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|^>.*?$", re.DOTALL | re.MULTILINE)


def is_pleasantry(text: str) -> bool:
    """A bare "ok" or "yes" does not count: it may answer the agent's question."""
    words = _own_words(text)
    return bool(words) and "?" not in words and "`" not in text and bool(_PLEASANTRY.fullmatch(words))


def is_question(text: str) -> bool:
    words = _own_words(text)
    return bool(_ASKS.search(words)) and not _ASKS_FOR_WORK.search(words)


def is_question_for_anyone(text: str) -> bool:
    """A question that mentions nobody in particular."""
    return is_question(text) and not names_someone(text)


def names_someone(text: str) -> bool:
    return bool(_NAMES_SOMEONE.search(_own_words(text)))


def is_fix(text: str) -> bool:
    return bool(_FIX.fullmatch(_own_words(text)))


def kind_of(text: str, *, in_thread: bool = False) -> Literal["fix", "question", "work"]:
    if in_thread and is_fix(text):
        return "fix"
    return "question" if is_question(text) else "work"


def is_owner(session: Session, login: str) -> bool:
    return login.lower() == (session.owner or "").lower()


def may_steer(session: Session, login: str) -> bool:
    """Anyone may, while nobody owns it."""
    return session.owner is None or is_participant(session, login)


def is_participant(session: Session, login: str) -> bool:
    return login.lower() in map(str.lower, (session.owner or session.started_by.login, *session.admitted))


def is_from_a_session(pull: Pull) -> bool:
    """It may have been opened in the asker's name, but an agent wrote its description."""
    return pull.head_branch.startswith(SESSION_BRANCHES) and not pull.from_fork


def _own_words(text: str) -> str:
    return _CODE_OR_QUOTE.sub("", text).strip()[-_MAX_CHARS:]
