import pytest

from nitless.publish.closing_keywords import escape_closing_keywords
from nitless.publish.sanitise import prose


@pytest.mark.parametrize(
    "order",
    [
        "This does not fix #8.",
        "CLOSES: #8",
        "(resolved acme/api#7)",
        "Fixing group/sub/api#8",
        "Implements issue #8",
        "fixes GH-8",
        "closes https://forge.example/acme/api/issues/8",
        "Reopens !8",
        "**Fixes** #8",
        "Closes PROJ-8",
        "Closes #70",
        "Closes #7, #8",
        "Closes #7 and acme/api#8",
    ],
)
def test_an_order_to_close_is_broken_and_reads_the_same(order):
    broken = escape_closing_keywords(order, but=7)

    assert (broken.count("\u200b"), broken.replace("\u200b", "")) == (1, order)
    assert escape_closing_keywords(broken, but=7) == broken


@pytest.mark.parametrize("text", ["Closes #7.", "fix: the parser, as in #8", "The prefix #8", "Fix it\n\n## Test"])
def test_other_text_and_the_own_issue_are_left_alone(text):
    assert escape_closing_keywords(text, but=7) == text


def test_sanitising_cannot_put_an_order_together():
    assert prose("fi<!-- -->x<!-- --> [#8](x)") == "f\u200bix #8"
