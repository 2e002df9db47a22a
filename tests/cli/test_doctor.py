import pytest

from tests.command import nitless
from tests.programs import free_port
from tests.running_service import hosted

SERVICE = {"NITLESS_WEBHOOK_SECRET": "canary-secret", "NITLESS_REPOSITORIES": "maintainer/*"}


def doctor(folder, env, *arguments):
    result = nitless("doctor", *arguments, cwd=folder, env={"NITLESS_SANDBOX": "none"} | env)
    assert "canary" not in result.stdout + result.stderr
    failures = [line for line in result.stdout.splitlines() if line.startswith("FAIL")]
    assert result.returncode == bool(failures), result.stderr
    return result.stdout, "\n".join(failures)


def test_a_working_service_passes_and_nothing_is_written(site, work, model, tmp_path):
    repo = hosted(site, work)

    said, failures = doctor(tmp_path, site.env() | model.env() | SERVICE | {"NITLESS_REPOSITORIES": repo.name})

    assert failures == ""
    assert f"1 in scope: {repo.name}" in said
    assert "fake-model at 127.0.0.1" in said
    assert "input_price = 0" in said
    assert repo.pulls() == []


def test_a_service_that_polls_needs_no_webhook(github, work, model, tmp_path):
    env = github.env("bot-account") | model.env() | {"NITLESS_REPOSITORIES": hosted(github, work).name}

    said, failures = doctor(tmp_path, env)

    assert (failures, "mentions are polled" in said) == ("", True)


def test_with_nothing_set_it_names_the_variables_to_set(tmp_path):
    said, failures = doctor(tmp_path, {})

    assert "OPENROUTER_API_KEY" in failures
    assert "GITEA_TOKEN" in said


def test_under_fail_on_it_names_the_checks_to_require(model, tmp_path):
    assert "`nitless/main`" in doctor(tmp_path, model.env() | {"NITLESS_FAIL_ON": "high"})[0]


def test_each_fault_is_reported_with_a_hint(github, work, model, tmp_path):
    repo = hosted(github, work)
    env = github.env("read-only") | model.env() | {"NITLESS_API_KEY": "canary-wrong", "NITLESS_REPOSITORY": "a/b"}
    env |= {"NITLESS_DATABASE_URL": f"postgres://nitless:canary@127.0.0.1:{free_port()}/x", "NITLESS_CHECKS": "make"}
    env |= {"NITLESS_POLL_SECONDS": "0"}

    _, failures = doctor(tmp_path, env, f"{github.url}/{repo.name}")

    for hint in (
        "Did you mean NITLESS_REPOSITORIES?",
        "NITLESS_API_KEY",
        "Set NITLESS_WEBHOOK_SECRET",
        "No repository is in scope",
        "`pull-requests: write`",
        "Check that it is up",
        "Checks and agent sessions need one",
    ):
        assert hint in failures


def test_a_fallback_model_is_tried_by_itself(model, tmp_path):
    model.models = {"fake-model"}

    said, failures = doctor(tmp_path, model.env() | {"NITLESS_FALLBACK_MODEL": "retired-model"})

    assert "fake-model at 127.0.0.1" in said
    assert "retired-model" in failures


def test_the_repositorys_own_file_is_checked(work, model):
    work.commit({".nitless.toml": "max_finding = 3\n"})

    assert "Did you mean max_findings?" in doctor(work.path, model.env())[1]


@pytest.mark.parametrize("scopes", [[], ["read:notification"], ["write:notification"]])
def test_polling_is_tried_and_the_hint_names_the_scope(gitea, work, model, tmp_path, scopes):
    gitea.add_token("reviewer", "bot", ["write:repository", "write:issue", "read:user", *scopes])
    env = gitea.env("reviewer") | model.env() | {"NITLESS_REPOSITORIES": hosted(gitea, work).name}

    said, failures = doctor(tmp_path, env)

    may_poll = scopes == ["write:notification"]
    assert ("mentions are polled" in said) == may_poll
    assert failures == "" if may_poll else "has the scope write:notification" in failures
