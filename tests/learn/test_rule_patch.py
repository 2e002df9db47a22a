import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.config.settings import Rule
from nitless.learn.feedback import FindingFeedback
from nitless.learn.proposals import RuleProposal
from nitless.learn.rule_patch import rule_patch
from tests.findings import a_finding

OLD = '[[rules]]\nname = "old"\ntext = "Keep it."\n'
ANSWER = FindingFeedback(
    finding=a_finding(), url="https://forge/1\nx = 1", replies=(), rejected=True, resolved=False, fixed=False
)
NEW = [RuleProposal(Rule("quotes", 'Say "é" \\ 😀.', ("src/**",)), (ANSWER,)), RuleProposal(Rule("all", "Always."), ())]


@pytest.mark.parametrize(
    "before",
    [
        None,
        "",
        "# Ours\nverify = false",
        f"verify = false\n\n{OLD}",
        "\ufeff" + f"verify = false\n\n{OLD}".replace("\n", "\r\n"),
        OLD.replace("rules", "Rules"),
        "rules = []\nverify = false\n",
        'rules = [\n  { name = "old", text = "Keep it." },  # Ours\n]\n',
        'review_instructions = """\nrules = [\n\u2028"""\n',
    ],
    ids=range(9),
)
def test_git_applies_the_diff_and_the_file_keeps_all_it_had(work, tmp_path, before):
    work.commit({} if before is None else {".nitless.toml": before})
    (tmp_path / "rules.diff").write_bytes(rule_patch(".nitless.toml", before, NEW).encode())

    work.git("apply", tmp_path / "rules.diff")

    text = (work.path / ".nitless.toml").read_bytes().decode()
    old, new = ({k.lower(): v for k, v in tomllib.loads(t.lstrip("\ufeff")).items()} for t in (before or "", text))
    added = [{"name": "quotes", "paths": ["src/**"], "text": 'Say "é" \\ 😀.'}, {"name": "all", "text": "Always."}]
    assert sorted(new.pop("rules"), key=str) == sorted(old.pop("rules", []) + added, key=str)
    assert new == old
    assert text.count("# Ours") == (before or "").count("# Ours")
    assert text.count("\r\n") == (text.count("\n") if "\r" in (before or "") else 0)


@given(st.text(min_size=1).filter(str.isprintable))
def test_a_rules_text_stays_text(text):
    diff = rule_patch(".nitless.toml", None, [RuleProposal(Rule(text, text), ())])

    file = "\n".join(line[1:] for line in diff.split("\n")[5:])
    assert tomllib.loads(file) == {"rules": [{"name": text, "text": text}]}
