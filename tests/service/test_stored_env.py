import os

import msgspec
import pytest

from nitless.core.events import Topic
from nitless.core.pulls import RepoRef
from nitless.net.client import new_client
from nitless.service.config import load_config
from nitless.service.job import run_job
from nitless.service.notices import PostNotice
from nitless.service.state import Service
from nitless.service.stored_env import effective_variables, store_variables, with_stored
from nitless.store.database import database_url, migrate, new_engine
from tests.running_service import SECRET, hosted
from tests.sessions import said

FORGE = {"GITHUB_SERVER_URL": "https://code.example.invalid", "GITHUB_TOKEN": "typed", "GITHUB_CLIENT_SECRET": "typed"}
MODEL = {"NITLESS_BASE_URL": "https://model.example.invalid/v1", "NITLESS_API_KEY": "typed"}


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ({"OPENAI_API_KEY": "real", "GITHUB_TOKEN": " "}, FORGE | MODEL),
        ({"GH_TOKEN": "for github.com"}, MODEL),
        ({"GITHUB_SERVER_URL": "https://other.example.invalid"}, MODEL),
        (
            {"GITHUB_SERVER_URL": "https://code.example.invalid/", "GITHUB_TOKEN": "real"},
            MODEL | {"GITHUB_CLIENT_SECRET": "typed"},
        ),
        ({"NITLESS_API_KEY": "for another server"}, FORGE),
        ({"NITLESS_BASE_URL": "https://other.example.invalid/v1"}, FORGE),
    ],
)
def test_a_later_variable_sends_no_secret_to_another_address(host, expected):
    assert effective_variables(FORGE | MODEL, load_config(None, host)) == expected


@pytest.mark.parametrize("table", ['repository."acme/own"', "forge.github", 'forge.github.repository."acme/*"'])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('base_url = "https://other.example.invalid"', ("https://other.example.invalid", None)),
        ('cloud = "bedrock"', (None, None)),
        ('api_key = "own"', (None, "own")),
        ('base_url = "https://model.example.invalid/v1"', tuple(MODEL.values())),
        ('effort = "quick"', tuple(MODEL.values())),
    ],
)
def test_a_table_gets_the_stored_address_and_key_together_or_not_at_all(tmp_path, table, line, expected):
    (file := tmp_path / "config.toml").write_text(f"[{table}]\n{line}\n")
    config = with_stored(MODEL, load_config(file, {"GITHUB_TOKEN": "real"}))
    [site] = config.forges
    own = config.repo_config(RepoRef(site, "acme/own")).settings
    other = config.repo_config(RepoRef("https://code.example.invalid", "else/where")).settings
    assert (own.base_url, own.api_key) == expected
    assert (other.base_url, other.api_key) == tuple(MODEL.values())


async def test_a_job_uses_a_forge_that_another_process_has_just_connected(github, work):
    issue, config = hosted(github, work).open_issue(), load_config(None, dict(os.environ))
    config.data_folder.mkdir()
    worker = Service(config, engine := new_engine(database_url(None, config.data_folder)), new_client())
    await worker.store.write(migrate)
    await worker.store.write(store_variables, worker.vault, github.env() | {"NITLESS_GITHUB_WEBHOOK_SECRET": SECRET})
    job = PostNotice(
        name="notice", lane="notice", topic=Topic(repo=issue.repo.ref, number=issue.number, is_pull=False), text="Hello"
    )

    async with worker.http:
        await run_job(worker, {"say": PostNotice}, "chores", msgspec.json.encode(job).decode(), 0)

    engine.dispose()
    assert ["Hello" in text for text in said(issue)] == [True]
