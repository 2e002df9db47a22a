"""A file with a secret's name is never context, unless the change touches it."""

import json

import pytest

from nitless.config.settings import Settings
from nitless.context.lookup_tools import LookupTools
from nitless.core.change import FileDiff
from nitless.core.ignore import withheld
from nitless.llm.messages import ToolCall
from tests.analysis.changes import context_of

FILES = {
    "db.py": "def database_password():\n    return load('database_password')\n",
    "main.py": "from db import database_password\n\nconnect(database_password())\n",
    "config/secrets.yml": "database_password: canary\n",
    "credentials.json": '{"database_password": "canary"}\n',
}
EDIT = {"db.py": "def database_password(name):\n    return load(name, 'database_password')\n"}


def test_an_untouched_secret_file_is_neither_related_code_nor_a_priority_doc(work):
    context = context_of(work, FILES, EDIT, priority_docs=("credentials.json",))
    excerpts = [excerpt for part in context.parts for excerpt in part.excerpts]
    assert {excerpt.path for excerpt in excerpts} == {"db.py", "main.py"}


def test_no_look_up_shows_it_unless_it_is_part_of_the_change(work):
    commit = work.commit(FILES)
    asked = {"read_file": {"path": "config/secrets.yml"}, "search": {"text": "canary"}}
    asked |= {name: {"name": "database_password"} for name in ("find_uses", "find_definition")}

    def shown(*changed):
        lookups = LookupTools(
            work.repo, commit, Settings(), [FileDiff(p, p, "added", None, "1", None, "100644") for p in changed]
        )
        return "".join(lookups.run(ToolCall("1", name, json.dumps(given))) for name, given in asked.items())

    assert "main.py" in shown() and "canary" not in shown()
    assert "config/secrets.yml (1 lines)" in shown("config/secrets.yml")


@pytest.mark.parametrize(
    ("names", "is_withheld"),
    [
        ("Secrets.YAML k8s/db-secret.yaml secrets.prod.toml config/credentials.yml.enc .secrets secrets/db", True),
        ("client_secret_12.json service-account.json deploy_key .npmrc .kube/config group_vars/all/vault.yml", True),
        ("secrets.py secrets/store.go docs/secrets.md secrets.example.yml secretary.json tokens.json", False),
        ("config.yml src/credentials.ts password_reset.html key package.json", False),
    ],
)
def test_data_with_such_a_name_is_withheld_and_code_is_not(names, is_withheld):
    assert [name for name in names.split() if withheld(())(name) != is_withheld] == []
