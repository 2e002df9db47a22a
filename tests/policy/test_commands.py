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
        ("@nitless pause reviews, please", Command("pause")),
        ("!resume", Command("resume")),
        ("@nitless resolve all", Command("resolve")),
        ("@nitless resolve the conflicts", Mention("resolve the conflicts")),
        ("@nitless describe this PR", Command("describe")),
        ("@nitless help", Command("help")),
        ("@nitless help me with this", Mention("help me with this")),
        ("@nitless !nonsense", Command("nonsense")),
        ("/nitless:remember `@cache` is\r\nsafe on `*args`\n\nBye", Command("remember", "`@cache` is safe on `*args`")),
        ("@nitless please remember that ids are UUIDs.", Command("remember", "ids are UUIDs.")),
        ("@nitless remember what I said?", Mention("remember what I said?")),
        ("@nitless review for leaks and fix them", Mention("review for leaks and fix them")),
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


@pytest.mark.parametrize(
    ("comment", "is_full", "focus"),
    [
        ("/nitless:review full", True, ""),
        ("@nitless review this PR in full, please", True, ""),
        ("!review FULL", True, ""),
        ("!review please", False, ""),
        ("@nitless review this for security", False, "security"),
        ("@nitless could you review the changes, focusing on full scans, please?", False, "full scans"),
    ],
)
def test_a_review_can_be_full_or_have_a_focus(comment, is_full, focus):
    command = parse_comment(comment, "nitless")

    assert (command.name, command.is_full, command.focus) == ("review", is_full, focus)


PIECES = ["@nitless", "!review", "/nitless:stop", " ", "\n", "\r", "`", "```", ">", "<code>", "</code>", "*", "[", "x"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=20).map("".join))
def test_any_text_parses_and_none_counts_inside_a_fence_or_a_quote(text):
    said = parse_comment(text, "nitless")

    assert said is None or isinstance(said, Mention) or said.name in COMMANDS or "!" in text or "/nitless:" in text
    assert parse_comment(f"{'~' * 70}\n{text}\n{'~' * 70}", "nitless") is None
    assert parse_comment("> " + re.sub(r"\r\n?|\n", "\n> ", text), "nitless") is None
