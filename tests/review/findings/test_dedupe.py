from nitless.core.finding import CodeLocation
from nitless.review.findings.dedupe import match_earlier, merge_duplicates
from tests.findings import a_finding


def test_one_defect_on_the_same_lines_merges_and_the_higher_severity_stays():
    mild = a_finding(title="The lock is not released on error", severity="low", end_line=3)
    kept, merged = merge_duplicates([mild, a_finding(line=2, severity="critical")])
    assert ([finding.severity for finding in kept], merged) == (["critical"], [mild])


def test_two_defects_on_one_line_both_stand():
    assert len(merge_duplicates([a_finding(), a_finding(title="Timeout is ignored")])[0]) == 2


def test_a_structural_finding_absorbs_the_models_account_of_it():
    certain = a_finding(source="structure", title="`load` no longer exists", sites=(CodeLocation("b.py", 7),))
    told = a_finding(file="b.py", line=7, title="Caller still uses load")
    other = a_finding(file="b.py", line=7, title="Path is not escaped")
    assert {finding.title for finding in merge_duplicates([told, other, certain])[0]} == {certain.title, other.title}


def test_a_reworded_finding_on_the_same_code_is_a_repeat():
    posted = a_finding(fingerprint="p", scope="run")
    assert match_earlier([a_finding(title="Deadlock on retry", line=200, scope="run")], [posted]) == {0: posted}


def test_a_similar_title_is_a_repeat_only_nearby():
    posted = a_finding(fingerprint="p")
    near, far = (a_finding(title="The lock is not released", quote="other()", line=line) for line in (51, 52))
    assert (match_earlier([near], [posted]), match_earlier([far], [posted])) == ({0: posted}, {})


def test_a_second_defect_on_posted_code_is_new():
    posted = a_finding(fingerprint="p")
    assert match_earlier([a_finding(title="Timeout is ignored"), a_finding()], [posted]) == {1: posted}


def test_a_sibling_bug_in_another_function_is_new():
    posted = a_finding(fingerprint="p", title="Division by zero in mean", scope="mean")
    assert match_earlier([a_finding(title="Division by zero in variance", scope="variance", line=9)], [posted]) == {}


def test_a_severe_guess_keeps_the_confidence_of_the_finding_that_it_absorbs():
    [kept], _ = merge_duplicates([a_finding(severity="critical", confidence="low"), a_finding(severity="medium")])
    assert (kept.severity, kept.confidence) == ("critical", "high")


def test_titles_that_differ_in_the_word_that_matters_are_two_defects():
    null = a_finding(title="Missing null check on user", failure_scenario="A guest crashes the page.")
    right = a_finding(title="Missing permission check on user", category="security", failure_scenario="Anyone deletes.")
    assert len(merge_duplicates([null, right])[0]) == 2


def test_the_id_of_an_unrelated_finding_buries_nothing():
    posted = a_finding(fingerprint="p")
    claim = {"title": "Query is not escaped", "quote": "run(sql)", "repeats": "p"}
    assert (
        match_earlier([a_finding(file="db.py", **claim)], [posted]),
        match_earlier([a_finding(**claim)], [posted]),
    ) == (
        {},
        {0: posted},
    )


def test_one_title_in_another_file_is_another_defect():
    for source in ("model", "structure"):
        posted = a_finding(fingerprint="p", source=source)
        assert match_earlier([a_finding(file="b.py", source=source, fingerprint="q")], [posted]) == {}
    assert (
        match_earlier([a_finding(file="b.py", quote="other.acquire()", repeats="p")], [a_finding(fingerprint="p")])
        == {}
    )


def test_a_structural_finding_is_known_by_its_cause():
    removed = {"source": "structure", "title": "`load` was removed but is still used"}
    posted = a_finding(fingerprint="p", cause=CodeLocation("files.py", 3, "old"), **removed)
    next_use = a_finding(file="b.py", cause=CodeLocation("files.py", 9, "old"), **removed)
    namesake = a_finding(line=5, cause=CodeLocation("images.py", 3, "old"), **removed)
    assert (match_earlier([next_use], [posted]), match_earlier([namesake], [posted])) == ({0: posted}, {})
    assert match_earlier([next_use], [posted], dismissed={"p"}) == {}


def test_a_dismissal_covers_its_own_place_only():
    posted = a_finding(fingerprint="p", scope="run")
    reworded = a_finding(title="Deadlock on retry", line=80, scope="run")
    assert match_earlier([reworded], [posted], dismissed={"p"}) == {0: posted}
    for other in (
        a_finding(quote="other.acquire()", line=2, scope="run"),
        a_finding(line=9, scope="stop"),
        a_finding(line=90, scope="stop", repeats="p"),
    ):
        assert match_earlier([other], [posted], dismissed={"p"}) == {}


def test_a_quote_that_was_stored_masked_is_still_the_same_code():
    posted = a_finding(fingerprint="p", quote='key = "[secret]"')
    assert match_earlier([a_finding(title="Rotate this", quote='key = "0000-1111"')], [posted]) == {0: posted}
