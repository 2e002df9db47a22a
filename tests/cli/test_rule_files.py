from tests.command import nitless, review_json
from tests.fakes.model import finding, findings


def test_a_local_review_sends_commit_messages_and_names_its_rule_files(work, model):
    rules = '[[rules]]\nname = "guards"\ntext = "Guard every division."\n'
    work.commit({"api/.nitless.toml": rules, "AGENTS.md": "long " * 9000})
    work.git("switch", "--quiet", "--create", "topic")
    work.commit({"api/a.py": "a = 1/0\n"}, "Add a ratio\n\ncommit-text")
    work.write({"REVIEW.md": "untracked-text"})
    model.always(findings(finding("api/a.py", 1, "a = 1/0", rule="guards")))
    options = {"cwd": work.path, "env": model.env()}

    report = review_json("--base", "main", **options)

    assert all(text in model.requests[0].text for text in ("commit-text", "untracked-text", "Guard every division."))
    assert report["findings"][0]["rule"] == "guards"
    states = {file["path"]: file["state"] for file in report["rule_files"]}
    assert states == {"REVIEW.md": "read", "AGENTS.md": "cut", "api/.nitless.toml": "read"}
    assert "Rule files (cut): AGENTS.md" in nitless("review", "--base", "main", **options).stdout
    preview = nitless("context", "--base", "main", **options).stdout
    assert ("Rule file: AGENTS.md (cut)" in preview, "commit-text" in preview) == (True, True)
