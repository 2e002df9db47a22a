import pytest

from nitless.core.finding import CodeLocation
from nitless.evaluation.cases import Case, Label
from nitless.evaluation.matching import by_place
from tests.findings import a_finding


def matches(findings, *labels):
    return by_place(findings, Case(base="b", head="h", labels=labels).problems)


@pytest.mark.parametrize(
    ("fields", "match"),
    [
        ({"line": 47}, 0),
        ({"line": 46}, None),
        ({"line": 55}, 0),
        ({"line": 50, "file": "b.py"}, None),
        ({"line": 50, "side": "old"}, None),
        ({"line": 1, "end_line": 500}, None),
        ({"file": "caller.py", "cause": CodeLocation("a.py", 51)}, 0),
    ],
)
def test_a_finding_matches_only_close_to_the_label(fields, match):
    assert matches([a_finding(**fields)], Label("a.py", 50, 52)) == (match,)


@pytest.mark.parametrize(
    ("category", "is_defect"),
    [("Nit", False), ("nitpicks", False), ("code_style", False), ("Missing init", True), ("Wrong unit", True)],
)
def test_only_a_matter_of_taste_is_no_defect(category, is_defect):
    [problem] = Case(base="b", head="h", labels=(Label("a.py", 1, category=category),)).problems

    assert problem.is_defect == is_defect


def test_each_finding_and_each_problem_counts_once():
    nit, defect = Label("a.py", 10, category="Readability"), Label("a.py", 12)
    one_bug = Label("a.py", 10, fixed_by="f"), Label("a.py", 90, fixed_by="f")

    assert matches([a_finding(line=10)], nit, defect) == (1,)
    assert matches([a_finding(line=10), a_finding(line=12)], defect) == (None, 0)
    assert matches([a_finding(line=10), a_finding(line=90)], *one_bug) == (0, None)
