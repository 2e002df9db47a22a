import pytest

from nitless.review.findings.non_findings import is_non_finding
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


@pytest.mark.parametrize("field", ["title", "failure_scenario"])
def test_a_field_that_opens_by_saying_nothing_is_wrong(field):
    for opener in OPENERS:
        for ending in ("", ".", ": the code is fine", " - the code is fine", " — fine", ". - fine"):
            assert is_non_finding(a_finding(severity="medium", **{field: opener + ending})), opener + ending


@pytest.mark.parametrize("severity", ["low", "high", "critical"])
@pytest.mark.parametrize("field", ["title", "failure_scenario"])
def test_an_all_clear_is_no_finding_at_any_severity(field, severity):
    for text in (
        "N/A no issue found",
        "N/A (no issues found)",
        "None, looks good",
        "No issues found in this change.",
        "No bugs were found. The lock is released.",
        "No bug: the code is fine",
        "LGTM!",
    ):
        assert is_non_finding(a_finding(severity=severity, **{field: text})), text
    assert is_non_finding(a_finding(severity=severity, title="N/A", failure_scenario="None."))


@pytest.mark.parametrize("severity", ["low", "medium", "high", "critical"])
def test_a_finding_needs_no_suggestion(severity):
    for suggestion in ("N/A", "none.", "Not applicable", "None: rotate the key instead", "-"):
        assert not is_non_finding(a_finding(severity=severity, suggestion=suggestion))


def test_a_suggestion_to_change_nothing_outweighs_only_a_mild_finding():
    for suggestion in ("No change needed.", "N/A - the code is fine", "No action needed: callers check"):
        assert is_non_finding(a_finding(severity="medium", suggestion=suggestion))
        assert not is_non_finding(a_finding(severity="high", suggestion=suggestion))


@pytest.mark.parametrize(
    "fields",
    [
        {"title": "N/A"},
        {"title": "Placeholder: the default key ships to production"},
        {"failure_scenario": "N/A", "suggestion": "N/A"},
        {"failure_scenario": "None - the default - reaches len() and raises."},
        {"failure_scenario": "No failure. But the rows are lost."},
        {"failure_scenario": "The write is lost, and the caller assumes this is not a problem."},
    ],
)
def test_one_odd_field_does_not_hide_a_critical_finding(fields):
    assert not is_non_finding(a_finding(severity="critical", **fields))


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
        "N/A values crash the parser",
        "No issue is created when the job fails",
    ],
)
def test_real_findings_survive(title):
    assert not is_non_finding(a_finding(title=title, failure_scenario=title, suggestion=title))
