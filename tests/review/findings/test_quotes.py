import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.review.findings.fixes import checked_fix
from nitless.review.findings.quotes import NumberedLines

CODE = ["def mean(values):", "\ttotal = sum(values)\r", "", "\treturn total / len(values)", "x = 1", "x = 1"]
LINES = NumberedLines(dict(enumerate(CODE, 1)))


@pytest.mark.parametrize(
    ("quote", "span"),
    [
        ("total = sum(values)", (2, 2)),
        ("total/len( values )", (4, 4)),
        ("total = sum(values)\nreturn total / len(values)", (2, 4)),
        ("4 +    return total / len(values)", (4, 4)),
        ("-    return 0\n+    return total / len(values)", (4, 4)),
        ("def mean(values):\n    ...\n    return total", (1, 4)),
        ("```py\ntotal = sum(values)\n```", (2, 2)),
        ("eval(x)", None),
        ("total = sum(values)\neval(x)", None),
        ("...", None),
        ("- invented()\n- total", None),
    ],
)
def test_a_quote_is_found_as_models_write_it(quote, span):
    assert LINES.find(quote, near=1) == span


def test_the_nearest_of_two_matches_wins():
    assert [LINES.find("x = 1", near) for near in (1, 6)] == [(5, 5), (6, 6)]


@given(st.lists(st.text("ab-+1. \t", min_size=1).filter(str.strip), min_size=1, max_size=8), st.data())
def test_any_real_line_is_found_on_or_across_its_own_line(lines, data):
    number = data.draw(st.integers(1, len(lines)))
    first, last = NumberedLines(dict(enumerate(lines, 1))).find(lines[number - 1], number)
    assert first <= number <= last


@pytest.mark.parametrize("filler", [" ", "`", "\n", "1"])
def test_a_runaway_quote_is_given_up_on(filler):
    assert LINES.find(f"`eval\n{filler * 1_000_000}x", near=1) is None


def test_a_long_quote_with_gaps_is_found_at_its_place_in_a_file_that_repeats_itself():
    lines = NumberedLines({number: "tick()" if number % 2 else "tock()" for number in range(1, 8001)})

    assert lines.find("tick()\n" * 100, near=7001) == (7001, 7199)


SETTINGS = [
    'region = "north"',
    'key = "AKIA0000EXAMPLE1111"',
    "retries = 3",
    'key = "AKIA0000EXAMPLE2222"',
    'url = "db://app:swordfish@host/main"',
    "-----BEGIN KEY-----",
    *["QUJD"] * 50,
    "-----END KEY-----",
    'stars = "****"',
]


@pytest.mark.parametrize(
    ("quote", "near", "span"),
    [
        ("AKIA****", 4, (4, 4)),
        ('key = "AKIA****************"', 1, (2, 2)),
        ('key = "AKIA****2222"', 2, (4, 4)),
        ('key = "AKIA...2222"', 3, (4, 4)),
        ('key = "AKIA…"', 2, (2, 2)),
        ('key = "AKIAXXXXXXXX"', 4, (4, 4)),
        ('key = "<redacted>"', 4, (4, 4)),
        ('key = "***REDACTED***"', 4, (4, 4)),
        ("key = <AWS_ACCESS_KEY>", 2, (2, 2)),
        ('4 + key = "[secret]"', 4, (4, 4)),
        ('key = "[secret]"\nretries = 3', 4, (2, 3)),
        ('url = "db://app:[secret]@host/main"', 1, (5, 5)),
        ("-----BEGIN KEY-----\n[secret]\n-----END KEY-----", 6, (6, 57)),
        ('stars = "****"', 1, (58, 58)),
        ('token = "[secret]"', 2, None),
        ('region = "****@host/main"', 1, None),
        ('"<redacted>"', 1, None),
    ],
)
def test_a_masked_value_is_found_on_its_own_line(quote, near, span):
    assert NumberedLines(dict(enumerate(SETTINGS, 1))).find(quote, near) == span


@pytest.mark.parametrize("value", ["[secret]", "AKIA****", "<redacted>", "AKIA...", "..."])
def test_a_replacement_that_holds_a_mask_is_no_fix(value):
    text = 'connect("AKIA0000EXAMPLE1111", verify=False)\n'
    assert checked_fix("a.py", text, (1, 1), f'connect("{value}", verify=True)') is None
    assert checked_fix("a.py", text, (1, 1), 'connect(os.environ["KEY"], *args, **more)')
    assert checked_fix("a.py", f'show("{value}", 1)\n', (1, 1), f'show("{value}", 2)')
