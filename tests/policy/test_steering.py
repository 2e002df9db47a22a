import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.policy.session_access import is_fix, is_pleasantry, is_question, is_question_for_anyone


@pytest.mark.parametrize(
    "text",
    [
        "Thanks!",
        "thank you so much 🙏",
        "Good catch, fixed.",
        "LGTM",
        "Many thanks again for the fix",
        "👍",
        ":+1:",
        "> Why?\n\nMakes sense",
        "Nice work",
    ],
)
def test_a_thank_you_asks_for_nothing(text):
    assert is_pleasantry(text)


@pytest.mark.parametrize(
    "text",
    ["Thanks, now add a test", "ok", "yes", "Fixed?", "", "Great `x = 1`", "typo", "again", "for the tests", "请修复"],
)
def test_anything_more_is_for_the_agent(text):
    assert not is_pleasantry(text)


@pytest.mark.parametrize(
    "text",
    ["Why is this a bug?", "explain this", "Do we need it?", "How would you fix it?", "Can you explain?", "为什么？"],
)
def test_a_question_is_one(text):
    assert is_question(text)


@pytest.mark.parametrize(
    "text",
    [
        "Can you fix it?",
        "Why not? Add a test.",
        "rename it",
        "See https://a.invalid/?b",
        "Use `a ? b : c`",
        "> Why?\nNo.",
    ],
)
def test_a_request_is_no_question(text):
    assert not is_question(text)


def test_a_question_for_a_colleague_is_not_ours():
    assert not is_question_for_anyone("@author why?")
    assert is_question_for_anyone("Is `@cache` or a@example.invalid the cause?")


def test_fix_stands_alone():
    assert [is_fix(text) for text in ("fix", "Please fix this!", "fix the other one")] == [True, True, False]


@given(st.lists(st.sampled_from(["please ", "thanks ", "`", "```", "> ", "\n", ". ", "?", ":", "and "]), max_size=12))
def test_a_long_repetitive_comment_is_read_and_is_never_both(parts):
    text = "".join(parts) * 500
    assert not (is_question(text) and is_pleasantry(text))
