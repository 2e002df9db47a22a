import html
import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
import yaml

from tests.command import NITLESS, nitless

WORKFLOW = ".github/workflows/nitless.yml"


@pytest.fixture
def clone(work):
    work.commit({"src/app.py": "total = 1\n"})
    work.git("remote", "add", "origin", "git@github.com:acme/api.git")
    return work.path


def test_init_writes_the_documented_workflow_at_the_top_of_the_repository(clone):
    result = nitless("init", "--action", "OWNER/nitless@main", cwd=clone / "src")

    sample = Path(__file__).parents[2] / "examples/review.yml"
    assert yaml.safe_load((clone / WORKFLOW).read_text()) == yaml.safe_load(sample.read_text())
    for_forks = (clone / WORKFLOW).with_name("nitless-forks.yml").read_text()
    assert yaml.safe_load(for_forks) == yaml.safe_load(sample.with_name("review-check.yml").read_text())
    assert "OPENROUTER_API_KEY" in result.stdout
    assert "`nitless/main`" in result.stdout


def test_the_actions_address_becomes_a_name_that_github_takes(clone):
    assert nitless("init", "--action", "https://code.example/tools/nitless@v1", cwd=clone).returncode == 2
    nitless("init", "--action", "https://github.com/tools/nitless.git@v1", cwd=clone)
    assert "uses: tools/nitless@v1\n" in (clone / WORKFLOW).read_text()


def test_a_private_copy_is_shared_or_else_fetched_with_a_token(clone):
    assert "Actions > General > Access" in nitless("init", cwd=clone).stdout

    result = nitless("init", "--private-copy", "--force", "--action", "tools/nitless@1.10", cwd=clone)

    fetch, review = yaml.safe_load((clone / WORKFLOW).read_text())["jobs"]["review"]["steps"]
    assert fetch["with"] == {
        "repository": "tools/nitless",
        "ref": "1.10",
        "token": "${{ secrets.READ_NITLESS_TOKEN }}",
        "persist-credentials": False,
    }
    assert (review["uses"], "github_token" in review["with"], "READ_NITLESS_TOKEN" in result.stdout) == (
        "./",
        True,
        True,
    )


def test_the_workflow_names_the_key_that_you_have_and_never_holds_it(clone):
    result = nitless("init", cwd=clone, env={"ANTHROPIC_API_KEY": "canary-key"})

    text = (clone / WORKFLOW).read_text()
    assert "anthropic_api_key: ${{ secrets.ANTHROPIC_API_KEY }}" in text
    assert "uses: acme/nitless@main" in text
    assert "canary" not in text + result.stdout
    assert "Push a copy of nitless there" in result.stdout


def test_an_edited_workflow_is_replaced_only_by_force(clone):
    assert nitless("init", cwd=clone).returncode == nitless("init", cwd=clone).returncode == 0
    (clone / WORKFLOW).write_text("name: Mine\n")

    refused = nitless("init", cwd=clone)

    assert (refused.returncode, (clone / WORKFLOW).read_text()) == (2, "name: Mine\n")
    assert "--force" in refused.stderr
    assert nitless("init", "--force", cwd=clone).returncode == 0
    assert "jobs:" in (clone / WORKFLOW).read_text()


def test_init_follows_no_link_out_of_the_repository(clone, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (clone / ".github").symlink_to(outside)

    assert nitless("init", cwd=clone).returncode == 2
    assert list(outside.iterdir()) == []


def test_an_unknown_forge_must_be_named(work):
    assert "--forge" in nitless("init", cwd=work.path).stderr
    assert nitless("init", "--forge", "GitHub", cwd=work.path).returncode == 0


def test_the_app_is_created_with_the_least_permissions_and_its_secrets_stay_private(github, tmp_path):
    folder = tmp_path / "my app"
    arguments = ["init", "--app", "https://review.example.invalid/", "--organisation", "acme", "--output", folder]
    env = os.environ | {"GITHUB_SERVER_URL": github.url}
    with subprocess.Popen([*NITLESS, *arguments], env=env, stdout=subprocess.PIPE, text=True) as init:
        try:
            link = init.stdout.readline().split()[-1]
            page = httpx2.get(link, trust_env=False).text
            action, field = (html.unescape(re.search(f'{name}="(.*?)"', page)[1]) for name in ("action", "value"))
            manifest, state = json.loads(field), parse_qs(urlsplit(action).query)["state"][0]
            back = {"code": github.manifest_code(manifest), "state": state}
            forged = httpx2.get(manifest["redirect_url"], params=back | {"state": "guess"}, trust_env=False)
            httpx2.get(manifest["redirect_url"], params=back, trust_env=False).raise_for_status()
            said = init.communicate(timeout=60)[0]
        finally:
            init.kill()

    assert (init.returncode, forged.status_code) == (0, 403)
    assert action.startswith(f"{github.url}/organizations/acme/settings/apps/new")
    assert manifest["hook_attributes"]["url"] == "https://review.example.invalid/webhooks/github"
    assert manifest["callback_urls"] == ["https://review.example.invalid/sign-in/github/callback"]
    assert manifest["default_permissions"]["members"] == "read"
    assert [name for name, level in manifest["default_permissions"].items() if level == "write"] == [
        "pull_requests",
        "checks",
        "statuses",
    ]
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}
    sourced = subprocess.check_output(["sh", "-c", 'set -a; . "$0"; env -0', folder / "nitless.env"], text=True)
    variables = dict(line.split("=", 1) for line in sourced.split("\0") if line.startswith(("GITHUB_", "NITLESS_")))
    assert variables["NITLESS_WEBHOOK_SECRET"] not in said
    assert (
        f"ok    forge     {github.url}"
        in nitless("doctor", cwd=tmp_path, env=variables | {"NITLESS_WEBHOOK_SECRET": ""}).stdout
    )
    assert "is there already" in nitless(*arguments).stderr
