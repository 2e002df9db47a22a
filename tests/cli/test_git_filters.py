"""A git filter may encrypt a file, whatever its name, so the work tree's text of such a file is never sent."""

import json
import os

import pytest

from tests.command import nitless
from tests.fakes.model import findings

ROT13 = "tr a-z n-za-m"
RULE = "*.yml filter=vault\n"


@pytest.fixture
def review(work, model):
    """Gives why each file was left out, and all that the model was sent."""
    work.commit({"app.py": "a = 1\n"})
    model.always(findings())

    def run(*args):
        work.write({"app.py": "a = 2\n"})
        work.git("add", "app.py")
        report = json.loads(nitless("review", *args, "--format", "json", cwd=work.path, env=model.env()).stdout)
        reasons = {file["path"]: file["reason"] or "" for file in report["files"]}
        return reasons, "".join(request.text for request in model.requests)

    return run


@pytest.mark.parametrize("source", [".gitattributes", ".git/info/attributes", "core.attributesFile", "a dropped line"])
def test_the_plain_text_of_an_edited_touched_or_new_file_is_not_sent(work, review, tmp_path, source):
    work.git("config", "filter.vault.clean", ROT13)
    if source == "core.attributesFile":
        (tmp_path / "attributes").write_text(RULE)
        work.git("config", source, tmp_path / "attributes")
    else:
        work.write({".gitattributes" if source == "a dropped line" else source: RULE})
    work.commit({"edited.yml": "key: canary\n", "touched.yml": "other: canary\n"})
    work.write({"edited.yml": "key: canary two\n", "new.yml": "key: canary three\n"})
    os.utime(work.path / "touched.yml", (1, 1))
    if source == "a dropped line":
        work.write({".gitattributes": "\n"})

    reasons, sent = review()

    assert "a = 2" in sent and "canary" not in sent
    assert "git filter" in reasons["edited.yml"] and "git filter" in reasons["touched.yml"]


def test_what_the_filter_staged_is_reviewed(work, review):
    work.git("config", "filter.vault.clean", ROT13)
    work.commit({".gitattributes": RULE})
    work.write({"prod.yml": "key: canary\n"})
    work.git("add", "prod.yml")

    reasons, sent = review("--staged")

    assert (reasons["prod.yml"], "pnanel" in sent, "canary" in sent) == ("", True, False)


@pytest.mark.parametrize("args", [(), ("--staged",)])
def test_a_file_staged_while_its_filter_is_not_set_up_is_not_sent(work, review, args):
    work.commit({".gitattributes": RULE, "old.yml": "key: ENC[1]\n"})
    work.write({"old.yml": "key: canary\n", "new.yml": "key: canary two\n"})
    work.git("add", "--all")

    reasons, sent = review(*args)

    assert "canary" not in sent
    assert "git filter" in reasons["old.yml"] and "git filter" in reasons["new.yml"]


def test_an_edited_lfs_file_counts_as_binary(work, review):
    work.commit({".gitattributes": "*.dat filter=lfs\n", "big.dat": "version 1\n"})
    work.write({"big.dat": "canary\n"})

    reasons, sent = review()

    assert (reasons["big.dat"], "canary" in sent) == ("binary", False)
