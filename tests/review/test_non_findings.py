import pytest

from nitless.review.non_findings import is_non_finding
from tests.findings import a_finding

OPENERS = [
    "N/A",
    "not applicable",
    "Placeholder",
    "NONE",
    "Not a finding",
    "No failure",
    "No concrete failure scenario",
    "No bug",
    "No action needed",
    "No further action needed",
    "No change needed",
]


@pytest.mark.parametrize("field", ["title", "failure_scenario", "suggestion"])
def test_a_field_that_opens_by_saying_nothing_is_wrong(field):
    for opener in OPENERS:
        for ending in ("", ".", ": the code is fine", " - the code is fine", " — fine", ". - fine"):
            assert is_non_finding(a_finding(**{field: opener + ending})), opener + ending


@pytest.mark.parametrize(
    "title",
    [
        "Prior finding addressed",
        "Prior bot findings resolved by this push",
        "The retry logic is correct",
        "The bounds check is accurate.",
        "Unused import, not actionable",
        "Not a defect: the lock is reentrant",
        "Shadowed name is not a real issue",
    ],
)
def test_a_title_that_disowns_the_finding(title):
    assert is_non_finding(a_finding(title=title))


@pytest.mark.parametrize("ending", ["so this is not a bug.", "No bug here", "my earlier analysis was wrong."])
def test_a_scenario_that_takes_it_back(ending):
    assert is_non_finding(a_finding(failure_scenario=f"The list may be empty, but callers check. {ending}"))


@pytest.mark.parametrize(
    "title",
    [
        "Placeholder key ships to production",
        "Parser assumes length is correct",
        "No failure shows until the disk fills",
        "None of the callers hold the lock",
        "None-valued header crashes the parser",
        "Nothing checks whether the signature is correct",
        "Handler trusts that the size is accurate",
        "Not a problem report is dropped",
    ],
)
def test_real_findings_survive(title):
    assert not is_non_finding(a_finding(title=title, failure_scenario=title, suggestion=title))
