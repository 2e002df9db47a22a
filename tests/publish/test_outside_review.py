import asyncio
import json
import re

from tests.command import nitless
from tests.fakes.model import findings
from tests.pull_stories import DIVISION, INDEX, LAST, SAFE_MEAN, open_pull, ours, push, stats, status


async def test_an_outside_answer_only_adds_comments(github, work, model, post, tmp_path):
    pr = open_pull(github, work)
    model.will(findings(DIVISION))
    [earlier] = (await post(pr)).findings
    push(pr, {"stats.py": stats(SAFE_MEAN, LAST)})
    before = status(pr), pr.checks(), ours(pr)

    def run(*flags):
        env = github.env("bot") | model.env()
        return asyncio.to_thread(nitless, "review", pr.url, "--verdicts", "--auto-approve", *flags, env=env)

    change_id = re.search(r'"change_id": "(\w+)"', (await run("--print-prompt")).stdout)[1]
    answer = {"change_id": change_id, "findings": [INDEX | {"severity": "medium"}], "fixed": [earlier.fingerprint]}
    (tmp_path / "answer").write_text(json.dumps(answer))
    for _ in range(2):
        result = await run("--answer", tmp_path / "answer", "--post")
        assert result.returncode == 0, result.stderr

    assert (status(pr), pr.checks(), ours(pr)[:-1]) == before
    assert INDEX["title"] in ours(pr)[-1].body
    assert [review.verdict for review in pr.reviews() if "An outside agent answered" in review.body] == ["comment"]

    model.will(findings(INDEX | {"severity": "critical"}))
    report = await post(pr)
    assert ([each.title for each in report.fixed], len(ours(pr))) == ([DIVISION["title"]], 2)
    assert "were deleted" not in status(pr)
    assert report.any_open("critical")  # The outside answer's severity decides nothing.
