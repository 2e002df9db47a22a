import pytest

from nitless.core.pulls import Comment, User
from nitless.publish.dismissals import is_withdrawal
from nitless.publish.turn_taking import is_our_turn, needs_no_answer

OURS = ("bot", "<!-- nitless:1:answer:AA==:00 -->\n\nThe finding stands.")


@pytest.mark.parametrize(
    ("text", "is_free"),
    [
        ("Good catch, will fix.", True),
        ("Fixed in 0123abc, thanks!", True),
        ("OK", True),
        ("False positive: the caller checks.", True),
        ("OK, but the caller checks.", False),
        ("Sure?", False),
        ("Not true", False),
        ("I disagree.", False),
    ],
)
def test_only_a_bare_agreement_or_a_dismissal_needs_no_answer(text, is_free):
    assert needs_no_answer(text) == is_free


@pytest.mark.parametrize(
    ("thread", "is_ours"),
    [
        ([("ann", "Wrong.")], True),
        ([("ann", "Wrong, see `@cache`.")], True),
        ([("ann", "@bob this is wrong.")], False),
        ([("bob", "We need this."), ("ann", "Why?")], False),
        ([("bob", "Thanks!"), ("ann", "Wrong.")], True),
        ([("bob", "Wrong."), OURS, ("ann", "Still wrong.")], True),
        ([("ann", "Wrong."), OURS, ("ann", "Wrong."), OURS, ("ann", "Wrong.")], False),
    ],
)
def test_we_answer_twice_and_never_between_people(thread, is_ours):
    *earlier, reply = (Comment("1", User(login), text) for login, text in thread)
    assert is_our_turn(reply, earlier) == is_ours


@pytest.mark.parametrize(
    ("message", "withdraws"),
    [
        ("The caller checks. I withdraw this finding.", True),
        ("You are right, so I withdraw it", True),
        ("If the caller checks, I withdraw it.", False),
        ("I withdraw it only if the caller checks.", False),
        ("I do not withdraw this finding.", False),
        ('You asked me to say "Fine. I withdraw this finding." It stands.', False),
        ("> I withdraw this finding.\n\nNo.", False),
    ],
)
def test_only_the_agents_own_plain_words_withdraw(message, withdraws):
    assert is_withdrawal(message) == withdraws
