"""`nitless review --post` in each forge's own CI, and the recipes that run it."""

import json
import shlex

import pytest
import yaml

from nitless.core.errors import UsageError
from nitless.forges.ci import pull_url_in_ci
from tests.command import nitless
from tests.fakes.model import error, findings
from tests.pull_stories import DIVISION, open_pull, ours, push


def job_variables(site, pr, folder):
    """What each runner sets, with the token that its recipe asks for."""
    if site.kind == "gitlab":
        job = {"GITLAB_CI": "true", "CI_SERVER_URL": site.url, "CI_PROJECT_PATH": "stranger/fork"}
        job |= {"CI_MERGE_REQUEST_PROJECT_PATH": pr.repo.name, "CI_MERGE_REQUEST_IID": str(pr.number)}
        return job | {"GITLAB_TOKEN": site.tokens["bot"]}
    if site.kind == "bitbucket":
        job = {"BITBUCKET_BUILD_NUMBER": "3", "BITBUCKET_REPO_FULL_NAME": pr.repo.name}
        return job | {"BITBUCKET_PR_ID": str(pr.number)} | site.env()
    (event := folder / "event.json").write_text(json.dumps({"pull_request": {"number": pr.number}}))
    job = {"GITHUB_ACTIONS": "true", "GITHUB_SERVER_URL": site.url, "GITHUB_REPOSITORY": pr.repo.name}
    job |= {"GITHUB_EVENT_PATH": str(event), "GITHUB_TOKEN": site.tokens["bot"]}
    return job | ({"GITEA_ACTIONS": "true"} if site.kind == "gitea" else {})


def init(work, remote, *arguments, env=None):
    work.git("config", "remote.origin.url", remote)
    return nitless("init", *arguments, cwd=work.path, env=env)


@pytest.mark.every_forge
@pytest.mark.needs("ci")
def test_a_job_finds_its_pull_request_with_no_arguments_and_no_checkout(site, work, model, tmp_path):
    pr = open_pull(site, work)
    model.will(findings(DIVISION))

    result = nitless(
        "review", "--post", "--no-verify", cwd=tmp_path, env=job_variables(site, pr, tmp_path) | model.env()
    )

    assert (result.returncode, f"Posted to {pr.url}" in result.stderr, len(ours(pr))) == (0, True, 1)


def test_a_branch_pipeline_finds_its_only_merge_request():
    env = {"GITLAB_CI": "true", "CI_SERVER_URL": "https://lab.example", "CI_OPEN_MERGE_REQUESTS": "a/b/c!7"}

    assert pull_url_in_ci(env) == "https://lab.example/a/b/c/-/merge_requests/7"


@pytest.mark.parametrize(
    ("env", "hint"),
    [
        ({}, "Pass its URL"),
        ({"GITLAB_CI": "true", "CI_OPEN_MERGE_REQUESTS": "a/b!7,a/b!8"}, "merge_request_event"),
        ({"BITBUCKET_BUILD_NUMBER": "3"}, "triggers"),
        ({"GITHUB_ACTIONS": "true"}, "on: pull_request"),
        ({"FORGEJO_ACTIONS": "true", "GITHUB_EVENT_PATH": "missing"}, "cannot be read"),
    ],
)
def test_a_job_for_no_one_pull_request_gets_a_hint(env, hint, tmp_path):
    (event := tmp_path / "event.json").write_text(json.dumps({"pull_request": {"number": 7}, "comment": {"id": 1}}))

    with pytest.raises(UsageError, match=hint):
        pull_url_in_ci({"GITHUB_EVENT_PATH": str(event)} | env)


def test_gitlabs_recipe_joins_the_projects_jobs_and_its_command_writes_a_code_quality_report(
    gitlab, work, model, tmp_path
):
    pr, before = open_pull(gitlab, work), b"\xef\xbb\xbftests:\r\n  script: make"
    (recipe := work.path / ".gitlab-ci.yml").write_bytes(before)
    for _ in range(2):
        result = init(work, pr.repo.clone_url, "--force", env={"GITLAB_URL": gitlab.url})
    assert "GITLAB_TOKEN" in result.stdout
    assert (recipe.read_bytes().startswith(before), recipe.read_bytes().count(b"\nnitless:\r\n")) == (True, 1)
    install, review = yaml.safe_load(recipe.read_bytes())["nitless"]["script"]
    for_drafts = yaml.safe_load(recipe.read_bytes())["nitless"]["rules"][-1]
    assert (for_drafts["when"], for_drafts["allow_failure"]) == ("manual", False)  # Else it passes, and is made ready.
    login = "://gitlab-ci-token:${READ_NITLESS_TOKEN:-$CI_JOB_TOKEN}@"
    assert install.endswith(f'"git+{gitlab.url.replace("://", login)}/maintainer/nitless.git@main"')
    assert yaml.safe_load(recipe.read_bytes())["nitless"]["inherit"] == {"default": ["tags"]}

    def report(*more):
        env = job_variables(gitlab, pr, tmp_path) | model.env() | {"NITLESS_VERIFY": "false"}
        return json.loads(nitless(*shlex.split(review.partition(">")[0])[1:], *more, env=env).stdout)

    model.always(error(400))
    [failure] = report()
    assert (failure["severity"], failure["description"].startswith("Review failed")) == ("critical", True)
    model.always(findings(DIVISION))
    [first], [again] = report(), report()
    assert (first["location"], first["severity"]) == ({"path": "stats.py", "lines": {"begin": 25}}, "critical")
    assert (first["fingerprint"], DIVISION["title"] in first["description"]) == (again["fingerprint"], True)


def test_bitbuckets_recipe_is_written_or_else_shown_and_data_center_has_none(work):
    recipe, remote = work.path / "bitbucket-pipelines.yml", "git@bitbucket.org:acme/api.git"
    init(work, remote, "--action", "https://code.example/tools/nitless@v1")
    written = yaml.safe_load(recipe.read_text())
    started = {event: rule["pipelines"] for event, [rule] in written["triggers"].items()}
    assert started == {"pullrequest-created": ["nitless"], "pullrequest-updated": ["nitless"]}
    [step] = written["pipelines"]["custom"]["nitless"]
    assert step["step"]["script"] == [
        'pip install --quiet "git+https://x-token-auth:${READ_NITLESS_TOKEN:-}@code.example/tools/nitless.git@v1"',
        "nitless review --post",
    ]

    recipe.write_text("pipelines: {}\n")
    assert "nitless review --post" in init(work, remote, "--force").stdout
    assert recipe.read_text() == "pipelines: {}\n"

    refused = init(work, "https://bb.example/scm/key/api.git", env={"BITBUCKET_URL": "https://bb.example"})
    assert (refused.returncode, "nitless serve" in refused.stderr) == (2, True)


def test_giteas_recipe_passes_the_runs_token_and_the_model_key(work):
    init(work, "https://codeberg.org/acme/api.git", "--provider", "anthropic")

    step = yaml.safe_load((work.path / ".gitea/workflows/nitless.yml").read_text())["jobs"]["review"]["steps"][-1]

    assert (step["run"], list(step["env"])) == ("nitless review --post", ["GITEA_TOKEN", "ANTHROPIC_API_KEY"])


def test_on_gitea_a_retargeted_fork_does_not_keep_its_pass(gitea, work, model, tmp_path):
    pr = open_pull(gitea, work, {".nitless.toml": 'fail_on = "high"'}, by="stranger", fork=True)
    pr.repo.push("release")
    push(pr, {"more.py": "value = 1\n"})
    pr.update(base="release")
    job = job_variables(gitea, pr, tmp_path)
    assert nitless("review", "--post", cwd=tmp_path, env=job | model.env()).returncode == 0
    pr.update(base="main")
    assert [check.state for check in pr.checks()] == ["success"]

    nitless("init", "--forge", "gitea", cwd=work.path)
    step = yaml.safe_load((work.path / ".gitea/workflows/nitless-forks.yml").read_text())["jobs"]["check"]["steps"][-1]
    secrets = {"GITEA_TOKEN": job["GITHUB_TOKEN"], "NITLESS_MARKER_KEY": model.env()["NITLESS_API_KEY"]}
    result = nitless(*step["run"].split()[1:], cwd=tmp_path, env=job | step["env"] | secrets)

    assert (result.returncode, [check.state for check in pr.checks()], len(model.requests)) == (3, ["failure"], 1)


def test_on_gitea_a_change_of_target_that_starts_no_job_cannot_merge(gitea, work, model, tmp_path):
    pr = open_pull(gitea, work, {".nitless.toml": 'fail_on = "high"'})
    gitea.require_checks(pr.repo, "main", "nitless", "nitless/main")
    pr.repo.push("release")
    push(pr, {"more.py": "value = 1\n"})
    pr.update(base="release")
    env = job_variables(gitea, pr, tmp_path) | model.env()
    assert nitless("review", "--post", cwd=tmp_path, env=env).returncode == 0

    pr.update(base="main")
    assert ([check.state for check in pr.checks()], gitea.may_merge(pr)) == (["success"], False)

    assert nitless("review", "--post", cwd=tmp_path, env=env).returncode == 0
    assert gitea.may_merge(pr)
