import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.core.sessions import Prompt, Speaker
from nitless.policy.session_access import (
    asks_for_a_commit,
    asks_only_for_an_answer,
    is_fix,
    is_pleasantry,
    is_question,
    is_question_for_anyone,
    kind_of,
)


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
    [
        *("Why is this a bug?", "explain this", "Do we need it?", "How would you fix it?", "Can you explain?"),
        *("Do the tests pass?", "Merge conflicts?", "Would you use a lock here?", "Will you push this?", "为什么？"),
        *("Explain how user.update works", "Fix looks good. Does it scale?", "Commit 4f2a is odd. Why?"),
        *("Update in app.py ok?", "Can you check that they pass?", "Can you explain open and write modes?"),
    ],
)
def test_a_question_is_one_and_pushes_nothing(text):
    assert (is_question(text), asks_for_a_commit(text), asks_only_for_an_answer(asked(text))) == (True, False, True)


def test_a_request_in_the_form_of_a_question_is_left_to_the_agent():
    assert not any(
        asks_only_for_an_answer(asked(text)) for text in ("Could you look into it?", "Would you mind tidying it?")
    )
    assert not asks_for_a_commit("do the tests pass")


def asked(text):
    return Prompt(kind=kind_of(text), text=text, speaker=Speaker("author"))


@pytest.mark.parametrize(
    "text",
    [
        "Can you fix it?",
        "Why not? Add a test.",
        "rename it",
        "Can you find out why, and fix it?",
        "Is it slow? Do that then.",
        "Would you please rename these?",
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


def test_a_request_is_found_after_any_number_of_blank_lines():
    assert not is_question("Why?" + "\n" * 1900 + " \tAdd a test.")
    assert is_question("Why" + "\n" * 1900 + "not?")
