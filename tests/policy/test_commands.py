import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.policy.commands import COMMANDS, Command, Mention, parse_comment

REVIEW = Command("review")


@pytest.mark.parametrize(
    ("comment", "meaning"),
    [
        ("@nitless review", REVIEW),
        ("@nitless[bot] review this PR", REVIEW),
        ("/nitless:review", REVIEW),
        ("!review", REVIEW),
        ("\ufeff\r\n  @NitLess  Review.\r\n", REVIEW),
        ("Hey @nitless, could you please re-review the latest changes? Thanks!", REVIEW),
        ("**@nitless** review again", REVIEW),
        ("Fixed.\n\n- /nitless:review", REVIEW),
        ("> an earlier remark\n\n!review", REVIEW),
        ("> an open <code> tag\n\n!review", REVIEW),
        ("@nitless !review", REVIEW),
        ("!model `openai/gpt-5.5`", Command("model", "openai/gpt-5.5")),
        ("@nitless model", Command("model")),
        ("@nitless model vendor/some_model:free", Command("model", "vendor/some_model:free")),
        ("@nitless allow @author", Command("allow", "@author")),
        ("!pr Add the parser", Command("pr", "Add the parser")),
        ("/nitless:reveiw now", Command("reveiw")),
        ("/nitless:reveiw\n!review", REVIEW),
        ("@nitless stop!", Command("stop")),
        ("/nitless:status\n!stop", Command("status")),
        ("@nitless stop using tabs", Mention("stop using tabs")),
        ("@nitless review the error handling, and fix it", Mention("review the error handling, and fix it")),
        ("Why is this a bug, @nitless?", Mention("Why is this a bug, ?")),
        ("@nitless, fix:\n```\n@nitless  x\n```", Mention("fix:\n```\n@nitless  x\n```")),
        ("@nitless", Mention("")),
    ],
)
def test_what_people_write_to_the_bot(comment, meaning):
    assert parse_comment(comment, "nitless[bot]") == meaning


@pytest.mark.parametrize(
    "comment",
    [
        "Type `@nitless review` to ask.",
        "`!review`",
        "```\n!review\n@nitless review\n```",
        "~~~~\n```\n/nitless:review\n~~~~",
        "    !review",
        "> @nitless review",
        "> quoted\n@nitless review",
        "- > !review",
        "> </q>\n>\n> !review",
        "<p></code><blockquote>\n\n!review",
        "<!-- @nitless review -->",
        "Look: <!-- @nitless review -->",
        "Say <code>@nitless review</code>",
        "<blockquote>\n\n@nitless review\n\n</blockquote>",
        "Write to review@nitless.dev",
        "https://example.invalid/@nitless",
        "@nitless-helper review",
        "@nitless/team review",
        "@nitless.admin review",
        "![review](picture.png)",
        "!important",
        "!reviewed",
        "Use !review here",
        "",
    ],
)
def test_what_is_not_said_to_the_bot(comment):
    assert parse_comment(comment, "nitless[bot]") is None


PIECES = ["@nitless", "!review", "/nitless:stop", " ", "\n", "\r", "`", "```", ">", "<code>", "</code>", "*", "[", "x"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=20).map("".join))
def test_any_text_parses_and_none_counts_inside_a_fence_or_a_quote(text):
    said = parse_comment(text, "nitless")

    assert said is None or isinstance(said, Mention) or said.name in COMMANDS or "/nitless:" in text.lower()
    assert parse_comment(f"{'~' * 70}\n{text}\n{'~' * 70}", "nitless") is None
    assert parse_comment("> " + re.sub(r"\r\n?|\n", "\n> ", text), "nitless") is None
