from tests.action.test_action import run  # noqa: F401
from tests.fakes.model import findings
from tests.pull_stories import INDEX, counts, open_pull, push, status
from tests.sessions import said

# ruff: noqa: F811


def test_the_action_keeps_a_pause_and_answers_remember_with_a_patch(github, work, model, run):
    pr = open_pull(github, work)

    def ask(text, whole=False):
        pr.comment(text)
        assert run(pr, "issue_comment", whole=whole).status == 0
        return said(pr)[-1]

    assert "Paused" in ask("@nitless pause")
    push(pr, {"more.py": "total = 1\n"})
    assert run(pr).outputs["skipped_reason"] == "paused"
    assert ([check.state for check in pr.checks()], model.requests) == (["neutral"], [])
    patch = ask("/nitless:remember Prices are in cents.", whole=True).split("```diff\n")[1].partition("```")[0]
    (work.path / "rule.diff").write_text(patch)
    work.git("apply", "rule.diff")
    assert 'text = "Prices are in cents."' in (work.path / ".nitless.toml").read_text()
    model.will(findings(INDEX | {"severity": "low"}))
    assert "Resumed" in ask("!resume")
    assert [check.state for check in pr.checks()] == ["success"]
    assert "No finding here has the id" in ask("/nitless:dismiss 0123456789ab")
    ask(f"@nitless dismiss {status(pr).partition('(id `')[2][:12]}")
    assert counts(pr) == (0, 0, 1)
