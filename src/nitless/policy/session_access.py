"""Tell a question from a request for work, and say who may steer a session.

The words only choose the kind of turn. What protects the work is that a guest's turn has no tool that changes it.
"""

import re
from typing import Literal

from nitless.core.events import Topic
from nitless.core.pulls import Pull
from nitless.core.sessions import Prompt, Session
from nitless.policy.triggers import SESSION_BRANCHES

_MAX_CHARS = 2000
_PLEASANTRY = re.compile(
    r"""(?> (?:(?:many\ )?thanks? (?:\ you)? | thx | ty | tysm | cheers | merci | danke | gracias)
        (?>\W+(?:a\ lot | (?:so|very)\ much | again | for\ (?:the|your)\ \w+))*+
      | perfect | cool | awesome | excellent | lgtm | (?:looks|sounds)\ good(?:\ to\ me)?
      | (?:good|nice|great)\ (?:catch|point|work|job|find) | great | nice
      | got\ it | makes\ sense | understood | fixed | well\ done | much\ appreciated
      | that\ (?:helps|works|helped|worked) | :[\w+-]+: | \+1 | [\W_] )*+""",
    re.IGNORECASE | re.VERBOSE,
)
_WORK = r"""(?: fix|add|change|remove|delete|rename|refactor|implement|update|write|rewrite|make|create|move|replace
    |revert|undo|open|push|commit|apply|bump|upgrade|merge|rebase|use|drop|extract|split|convert|handle|address|resolve
    |simplify|optimi[sz]e|do(?=\ (?:it|so|both|as|what|the\ same)\b|\ th(?:is|at)\b) )\b"""
_REST_OF_SENTENCE = r"(?:[^.!?\n]|\.\w)*"
_CAN_YOU = r"\b(?<!how\ )(?<!why\ )(?<!what\ )(?<!where\ )(?:can|could)\ you(?>\ (?:please|also|just))*+"
# Many of the verbs are nouns too, as in "Merge conflicts?" and "Commit 4f2a is odd".
_ASKS_FOR_WORK = re.compile(
    rf"""(?:^|[.!?]\s++|\n[^\S\n]*+) (?:(?:please|also|now|then|and)\W+)* {_WORK}
        (?! \ (?:\w+\ )?(?:is|was|looks|seems)\b | \ of\b | {_REST_OF_SENTENCE}[?\uff1f\u061f](?!\w) )
    | {_CAN_YOU} (?:{_REST_OF_SENTENCE}\ (?:and|then)(?=\ \w+\ (?:it|this|that|them|an?|the)\b))? \ {_WORK}
    | \bplease (?:\ (?:also|just))* \ {_WORK}""",
    re.IGNORECASE | re.VERBOSE,
)
_MAY_ASK_FOR_WORK = re.compile(
    rf"""(?:{_CAN_YOU}|\b(?:would|will)\ you\ (?:please|mind))
    \ (?!(?:explain|tell|say|describe|summari[sz]e|show|list|see|check|confirm|verify|run|clarify|elaborate)\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_ASKS = re.compile(
    r"[?\uff1f\u061f](?!\w)|^\W*(?:please\W+)?(?:why|what|how|where|which|who|explain|tell me|describe|summari[sz]e)\b",
    re.IGNORECASE,
)
_FIX = re.compile(
    r"\W*(?:(?:can|could) you )?(?:please\W+)?fix"
    r"(?: (?:it|this|that|these|them|all|everything|of|the|your|open|findings?)\b)*(?:\W+please)?\W*",
    re.IGNORECASE,
)
_OWN_PULL = re.compile(
    r"\b(?:a|new|separate|another|different|second|own|draft|stacked|follow.?up)"
    r" (?:pr|mr|pull request|merge request|branch)\b",
    re.IGNORECASE,
)
_NOT_ON_MY_BRANCH = re.compile(
    rf"{_OWN_PULL.pattern}"
    r"|\b(?:(?:no|not|never|without|before you|don.?t)[ -](?:\w+[ -]){0,4}(?:(?:push|commit)\w*|(?:my|this) branch)"
    r"|(?:not|don.?t) (?:change|edit|touch) anything|I(?:.ll| will) (?:push|commit)"
    r"|as an? (?:suggestion|patch|diff))\b",
    re.IGNORECASE,
)
_NAMES_SOMEONE = re.compile(r"(?<![\w@])@[\w{]")
_CODE_OR_QUOTE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|^>.*?$", re.DOTALL | re.MULTILINE)


def is_pleasantry(text: str) -> bool:
    """A bare "ok" or "yes" does not count: it may answer the agent's question."""
    words = _own_words(text)
    return bool(words) and "?" not in words and "`" not in text and bool(_PLEASANTRY.fullmatch(words))


def is_question(text: str) -> bool:
    words = _own_words(text)
    return bool(_ASKS.search(words)) and not (is_fix(text) or _ASKS_FOR_WORK.search(words))


def asks_only_for_an_answer(prompt: Prompt) -> bool:
    """Whether the prompt is only a question, so its turn pushes nothing. "Could you look into this?" may be more."""
    return prompt.kind == "question" and not _MAY_ASK_FOR_WORK.search(_own_words(prompt.text))


def asks_for_a_pull(prompt: Prompt) -> bool:
    return prompt.kind == "pr" or bool(_OWN_PULL.search(_own_words(prompt.text)))


def is_question_for_anyone(text: str) -> bool:
    """A question that mentions nobody in particular."""
    return is_question(text) and not names_someone(text)


def names_someone(text: str) -> bool:
    return bool(_NAMES_SOMEONE.search(_own_words(text)))


def is_fix(text: str) -> bool:
    return bool(_FIX.fullmatch(_own_words(text)))


def asks_for_a_commit(text: str) -> bool:
    """A plain request for a change, which does not say that it should go anywhere else."""
    asks_for_work = is_fix(text) or _ASKS_FOR_WORK.search(_own_words(text))
    return bool(asks_for_work) and not _NOT_ON_MY_BRANCH.search(_CODE_OR_QUOTE.sub("", text))


def kind_of(text: str, *, has_findings: bool = False) -> Literal["fix", "question", "work"]:
    """`has_findings` is true if a bare "fix" has something to refer to: a review thread, or open findings."""
    if has_findings and is_fix(text):
        return "fix"
    return "question" if is_question(text) else "work"


def is_owner(session: Session, login: str) -> bool:
    """The author of the session's pull request has the owner's rights, whoever asked first."""
    return login.lower() in ((session.owner or "").lower(), session.pull_author.lower())


def may_steer(session: Session, login: str, topic: Topic | None) -> bool:
    """Any trigger user may steer a session with no owner, or from a pull request that it opened (`topic`)."""
    is_open_to_all = session.owner is None or (topic is not None and is_own_pull(session, topic))
    return is_open_to_all or is_owner(session, login) or is_participant(session, login)


def is_own_pull(session: Session, topic: Topic) -> bool:
    """Whether the session opened this pull request: any linked one but the topic that it started on."""
    return topic.is_pull and not (session.topic and session.topic.is_pull and session.topic.number == topic.number)


def is_participant(session: Session, login: str) -> bool:
    return login.lower() in map(str.lower, (session.owner or session.started_by.login, *session.admitted))


def is_from_a_session(pull: Pull) -> bool:
    """Whether a session opened this pull request. Even in the asker's name, an agent wrote its description."""
    return pull.head_branch.startswith(SESSION_BRANCHES) and not pull.from_fork


def _own_words(text: str) -> str:
    return _CODE_OR_QUOTE.sub("", text).strip()[-_MAX_CHARS:]
