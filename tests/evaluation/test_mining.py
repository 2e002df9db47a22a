import pytest

from nitless.core.ignore import IgnoreRules
from nitless.evaluation.cases import Label
from nitless.evaluation.mining import mine

START = "def total(prices):\n    return sum(prices)\n"
BUGGY = START + "\n\ndef mean(prices):\n    return total(prices) / (len(prices) - 1)\n"
FIXED = BUGGY.replace("(len(prices) - 1)", "len(prices)")
GUARDED = BUGGY.replace("def mean(prices):\n", "def mean(prices):\n    assert len(prices) > 1\n")


def mined(work, ignore=()):
    tip = work.git("rev-parse", "HEAD")
    return mine(work.repo, tip, IgnoreRules(ignore), wanted=5, depth=100, progress=lambda _: None)


def test_a_fix_is_traced_to_the_lines_as_its_cause_wrote_them(work):
    base = work.commit({"shop.py": START})
    cause = work.commit({"shop.py": BUGGY}, "Add the mean")
    work.commit({"shop.py": None, "café.py": "# Prices\n" + BUGGY}, "Move the module")
    fix = work.commit({"café.py": "# Prices\n" + FIXED, "tests/test_mean.py": "x = 1\n" * 99}, "Fix the mean")

    [case] = mined(work)

    assert (case.base, case.head, case.title) == (base, cause, "Add the mean")
    assert case.labels == (Label("shop.py", 6, 6, "Code Defect", "Fix the mean", fix, "blame"),)
    assert mined(work, ignore=["*.py"]) == []


def test_only_a_bug_that_was_merged_counts_and_its_whole_pull_request_is_the_change(work):
    base = work.commit({"shop.py": START})
    work.git("switch", "--quiet", "--create", "topic")
    work.commit({"shop.py": BUGGY, "tax.py": "rate = 0.02\n"}, "Add the mean and tax")
    work.commit({"tax.py": "rate = 0.2\n"}, "Fix the rate")
    work.git("switch", "--quiet", "main")
    work.git("merge", "--no-ff", "topic", "--message", "Merge pull request #7 from topic\n\nAdd statistics")
    merge = work.git("rev-parse", "HEAD")
    work.commit({"shop.py": GUARDED}, "Fix a crash\n\nIt came with #7.")

    [case] = mined(work)

    assert (case.base, case.head, case.title) == (base, merge, "Add statistics")
    assert {(label.path, label.origin) for label in case.labels} == {("shop.py", "named")}


@pytest.mark.parametrize(
    ("after", "message"),
    [
        (FIXED, "Fix a typo"),
        (FIXED, "Use the population mean"),
        (GUARDED, "Fix a crash"),
        (FIXED + "x = 1\n" * 50, "Fix the mean"),
        (FIXED.replace("sum(prices)", "fsum(prices)"), "Fix the sums"),
    ],
    ids=["chore", "no fix", "only adds", "too large", "two causes"],
)
def test_weak_evidence_makes_no_label(work, after, message):
    work.commit({"README.md": "Shop\n"})
    work.commit({"shop.py": START})
    work.commit({"shop.py": BUGGY})
    work.commit({"shop.py": after}, message)

    assert mined(work) == []


def test_an_old_change_is_blamed_only_if_the_fix_names_it(work, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
    work.commit({"shop.py": START})
    cause = work.commit({"shop.py": BUGGY})
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2021-01-01T00:00:00Z")
    work.commit({"shop.py": FIXED}, "Fix the mean")
    assert mined(work) == []

    work.git("commit", "--quiet", "--amend", "--message", f"Fix the mean, broken in {cause[:8]}")

    assert [case.head for case in mined(work)] == [cause]
