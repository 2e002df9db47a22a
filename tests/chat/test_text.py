import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.chat import discord_text, slack_text
from nitless.chat.markdown import from_markdown
from nitless.chat.text import Span, link, split, text_of

SYNTAX = [
    "`",
    "```",
    "**",
    "\\",
    "\n",
    " ",
    "<@1>",
    "@everyone",
    "<!channel>",
    "[a](https://x.test/)",
    "# ",
    "||",
    "word",
]
TEXTS = st.lists(st.sampled_from([*SYNTAX, "😀", "\0", "\r", "x" * 700, "_" * 700]), max_size=40).map("".join)
SPANS = st.lists(st.builds(Span, TEXTS, st.sampled_from(["plain", "bold", "code", "block"])), max_size=5)
# As Discord reads a message: an escape, or code, whichever comes first.
LITERAL = re.compile(r"\\[^0-9A-Za-z\s]|```.+?```|(`+)(?:.*?[^`])\1(?!`)", re.DOTALL)


def characters(text):
    return "".join(span.text for span in text)


@pytest.mark.parametrize("fits", [discord_text.fits, slack_text.fits])
@given(SPANS)
def test_a_split_loses_nothing_and_every_message_fits(fits, spans):
    text = text_of(*spans)
    messages = list(split(text, fits))

    assert all(map(fits, messages))
    assert "".join("".join(map(characters, messages)).split()) == "".join(characters(text).split())


def test_code_is_split_between_lines_and_stays_code():
    lines = [f"line {number} of the output" for number in range(200)]

    messages = list(map(discord_text.content, split(text_of(Span("\n".join(lines), "block")), discord_text.fits)))

    assert len(messages) == 3
    assert all(each.startswith("```\nline ") and re.search(r"output\n+```$", each) for each in messages)
    assert [line for each in messages for line in each.strip("`\n").split("\n")] == lines


@given(st.one_of(TEXTS.map(from_markdown), SPANS.map(lambda spans: text_of(*spans))))
def test_outside_code_nothing_on_discord_is_a_mention_a_link_or_markup(text):
    live = LITERAL.sub("literal", discord_text.content(text))

    assert not re.search(r"[`<\[|_]|@(?!\u200b)|://|^#", live.replace("**", ""), re.MULTILINE)


@given(TEXTS.map(from_markdown))
def test_nothing_on_slack_is_more_than_text(text):
    fields = slack_text.fields("key", text)

    assert {each["type"] for part in fields["blocks"][0]["elements"] for each in part["elements"]} <= {"text"}
    assert not re.search(r"<|@(?!\u200b)|://", fields["text"])


def test_an_agents_markdown_keeps_its_shape():
    source = (
        "## Cause\n\nThe **lock** in `__init__`, and __all__.\n\n- one\n  1. two\n- three\n\n```py\nx = 1\n```\nSo."
    )

    assert discord_text.content(from_markdown(source)) == (
        "**Cause**\n\nThe **lock** in `__init__`, and \\_\\_all\\_\\_.\n\n"
        "• one\n    1. two\n• three\n```\nx = 1\n```\nSo."
    )


def test_a_models_link_shows_its_target_and_cannot_be_followed():
    text = from_markdown("See [the docs](https://x.test/?k=1), ![a](https://x.test/i.png) or www.x.test.")

    assert discord_text.content(text) == "See the docs (`https://x.test/?k=1`), (image removed) or `www.x.test`."


@pytest.mark.parametrize("url", ["javascript:alert(1)", "https://x.test/> @everyone <", ""])
def test_only_a_plain_web_address_becomes_a_link(url):
    assert link(url).style == "code"
    assert link("https://forge.test/a/b/issues/1#issuecomment-2").style == "link"


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("if a &lt; b &amp;&amp; c &amp;lt;", "if a < b && c &lt;"),
        ("look at <http://setup.py|setup.py>", "look at setup.py"),
        ("<https://forge.test/a/b> and <https://x.test|this>", "https://forge.test/a/b and this (https://x.test)"),
        ("<mailto:a@x.test|a@x.test> <#C1|dev> <!here> <@U1|name>", "a@x.test #dev @here <@U1>"),
    ],
)
def test_a_slack_message_is_read_as_it_was_typed(sent, typed):
    assert slack_text.to_plain_text(sent) == typed


def test_a_place_in_a_file_is_no_emoji_on_discord_and_an_invitation_no_card():
    text = text_of("app.py:100:5: see discord.com/invite/x")

    assert discord_text.content(text) == "app.py\\:100\\:5: see `discord.com/invite/x`"


def test_no_words_of_an_answer_are_lost_and_a_table_becomes_code():
    table = "| a | b |\n|---|---|\n| `x || y` | 2 |"
    nested = "".join(f"{'  ' * depth}- level{depth}\n" for depth in range(15))

    text = from_markdown(f"[error]: timeout\n\n{table}\n\n{nested}")

    assert text[:2] == [Span("[error]: timeout\n"), Span(table, "block")]
    assert characters(text).endswith("• level14")


def test_a_run_of_blank_lines_is_not_gathered_without_end():
    assert not discord_text.fits([Span("\n" * 3000, "block")])
