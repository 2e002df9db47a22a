import pytest

from nitless.core.finding import CodeLocation
from nitless.publish.anchors import place
from tests.findings import a_finding


@pytest.fixture
def files(work):
    """Hunks on lines 1-7 and 20-26 of a.py, and a deleted file."""
    lines = [f"line {number}\n" for number in range(1, 101)]
    edited = [line.upper() if number in (4, 23) else line for number, line in enumerate(lines, 1)]
    return work.change({"a.py": "".join(lines), "gone.py": "a\nb\n"}, {"a.py": "".join(edited), "gone.py": None}).files


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"line": 4}, ("exact", "a.py", None, None, 4)),
        ({"line": 5}, ("exact", "a.py", None, 5, 5)),
        ({"line": 3, "end_line": 5}, ("exact", "a.py", 3, 5, 5)),
        ({"line": 5, "end_line": 22}, ("part", "a.py", 5, 7, 7)),
        ({"line": 29}, ("near", "a.py", None, 26, 26)),
        ({"file": "gone.py", "line": 2, "side": "old"}, ("exact", "gone.py", None, 2, None)),
        ({"file": "caller.py", "cause": CodeLocation("a.py", 23)}, ("cause", "a.py", None, None, 23)),
        ({"line": 29, "cause": CodeLocation("gone.py", 1, "old")}, ("cause", "gone.py", None, 1, None)),
    ],
)
def test_where_a_comment_hangs(files, fields, expected):
    placement = place(a_finding(**fields), files, ranges=True)
    anchor = placement.anchor
    assert (placement.fit, anchor.path, anchor.start, anchor.old, anchor.new) == expected


def test_far_from_the_diff_there_is_no_anchor(files):
    assert place(a_finding(line=80), files, ranges=True) is None


def test_without_ranges_the_changed_line_is_chosen(files):
    placement = place(a_finding(line=2, end_line=6), files, ranges=False)
    assert (placement.fit, placement.anchor.start, placement.anchor.new) == ("part", None, 4)
