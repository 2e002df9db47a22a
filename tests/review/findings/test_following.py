"""An earlier finding follows its own code, and no other line with the same text."""

from nitless.core.change import Description, Revisions
from nitless.core.finding import Finding
from nitless.core.ignore import IgnoreRules
from nitless.git.diff import read_change
from nitless.git.local import open_clone
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.following import follow

BUG, FIX = "    use(a / b)\n", "    use(a / (b or 1))\n"
OLD = "def old():\n" + BUG
# The file at the first review, where the finding is on line 4; the file after a push; the finding's line then.
CASES = {
    "fixed_beside_older_code.py": (f"{OLD}def f():\n{BUG}", f"{OLD}def f():\n{FIX}", None),
    "fixed_beside_new_code.py": (f"\n\ndef f():\n{BUG}def g():\n{BUG}", f"\n\ndef f():\n{FIX}def g():\n{BUG}", None),
    "fixed_in_one_function.py": (f"\n\ndef f():\n{BUG}    c()\n{BUG}", f"\n\ndef f():\n{FIX}    c()\n{BUG}", None),
    "pushed_past_its_twin.py": (f"{OLD}def f():\n{BUG}", f"import a\nimport b\n{OLD}def f():\n{BUG}", 6),
    "twin_fixed.py": (f"\n\ndef f():\n{BUG}    c()\n{BUG}", f"\n\ndef f():\n{BUG}    c()\n{FIX}", 4),
    "renamed.py": (f"{OLD}def f():\n{BUG}", f"{OLD}def g():\n{BUG}", 4),
    "indented.py": (f"{OLD}def f():\n{BUG}", f"{OLD}def f():\n    if c:\n    {BUG}", 5),
}


def test_a_finding_stays_with_its_own_line(work):
    work.commit({name: OLD for name, (before, _, _) in CASES.items() if before.startswith(OLD)})
    work.commit({name: before for name, (before, _, _) in CASES.items()})
    work.commit({name: after for name, (_, after, _) in CASES.items()})
    with open_clone(work.path) as clone:

        def since(revision):
            revisions = Revisions(clone.commit(revision), clone.commit("HEAD"), clone.commit("HEAD"))
            return ChangeCode(clone.repo, read_change(clone.repo, revisions, Description(), IgnoreRules(())))

        code, push = since("HEAD~2"), since("HEAD~1")

        def line(name, push):
            about = {"title": "", "category": "correctness", "severity": "high", "confidence": "high"}
            found = Finding(file=name, line=4, end_line=4, quote=BUG.strip(), scope="f", failure_scenario="", **about)
            return getattr(follow(found, code, push), "line", None)

        assert {name: line(name, push) for name in CASES} == {name: case[2] for name, case in CASES.items()}
        assert [line(name, None) for name in ("fixed_beside_older_code.py", "pushed_past_its_twin.py")] == [None, 6]
