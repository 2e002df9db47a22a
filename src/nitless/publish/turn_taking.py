"""Decide whether a reply under a finding is ours to answer. No I/O."""

import re
from collections.abc import Sequence

from nitless.core.pulls import Comment
from nitless.policy.session_access import is_pleasantry, is_question, names_someone
from nitless.publish.dismissals import is_rejection
from nitless.publish.intent import is_from_a_person
from nitless.publish.markers import has_marker

MAX_ANSWERS = 2
_MAX_AGREEMENT_CHARS = 200
_AGREEMENT = re.compile(
    r"""\b(?: ok(?:ay)? | yes | yep | sure | true | agreed? | i\ agree | you(?:'re|\ are)\ right | oops | noted
      | on\ it | (?:i(?:'ll|\ will)|will)\ (?:fix|do|change)(?:\ (?:it|this|that))?
      | (?:fixed|done|addressed)(?:\ (?:it|this|that|now))?(?:\ in\ [0-9a-f]{7,64})? )\b""",
    re.IGNORECASE | re.VERBOSE,
)


def needs_no_answer(text: str) -> bool:
    """A dismissal, a thank-you, or a bare agreement such as "Good catch, will fix"."""
    is_short = len(text) <= _MAX_AGREEMENT_CHARS
    return is_rejection(text) or is_pleasantry(_AGREEMENT.sub("thanks", text) if is_short else text)


def is_our_turn(reply: Comment, earlier: Sequence[Comment]) -> bool:
    """For a reply that does not mention us. `earlier` is the thread before it, without the finding."""
    ours = [index for index, comment in enumerate(earlier) if has_marker(comment.body)]
    if len(ours) >= MAX_ANSWERS or names_someone(reply.body):
        return False
    since_we_spoke = filter(is_from_a_person, earlier[ours[-1] + 1 :] if ours else earlier)
    others = [each.body for each in since_we_spoke if each.author != reply.author and not needs_no_answer(each.body)]
    # A reply after another person's comment is taken to answer that person, unless both are questions.
    return not others or all(map(is_question, [*others, reply.body]))
