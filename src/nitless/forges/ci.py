"""The pull request that a CI job runs for."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from nitless.core.errors import UsageError
from nitless.forges.connect import is_gitea_runner, site_for


class _Numbered(Struct):
    number: int


class _Event(Struct):
    pull_request: _Numbered | None = None
    comment: object = None


def pull_url_in_ci(env: Mapping[str, str]) -> str:
    if env.get("GITLAB_CI") == "true":
        return _in_gitlab(env)
    if env.get("BITBUCKET_BUILD_NUMBER") or env.get("BITBUCKET_PR_ID"):
        return _in_pipelines(env)
    if is_gitea_runner(env):
        return _in_actions(env, site_for("gitea", env), "pulls")
    if env.get("GITHUB_ACTIONS") == "true":
        return _in_actions(env, site_for("github", env), "pull")
    raise UsageError("--post needs a pull request. Pass its URL, or run it in that pull request's CI job.")


def _in_gitlab(env: Mapping[str, str]) -> str:
    """A fork's pipeline is in another project than its merge request. A branch's may name several."""
    if number := env.get("CI_MERGE_REQUEST_IID"):
        project = env.get("CI_MERGE_REQUEST_PROJECT_PATH") or env.get("CI_PROJECT_PATH", "")
    elif (listed := env.get("CI_OPEN_MERGE_REQUESTS", "")).count("!") == 1:
        project, _, number = listed.partition("!")
    else:
        rule = 'if: $CI_PIPELINE_SOURCE == "merge_request_event"'
        raise UsageError(f"This pipeline is not for one merge request. Give the job the rule `{rule}`, or pass a URL.")
    return f"{site_for('gitlab', env)}/{project}/-/merge_requests/{number}"


def _in_pipelines(env: Mapping[str, str]) -> str:
    if not (number := env.get("BITBUCKET_PR_ID")):
        raise UsageError("This pipeline is not for a pull request. Use the triggers from `nitless init`, or a URL.")
    parts = (env.get("BITBUCKET_WORKSPACE", ""), env.get("BITBUCKET_REPO_SLUG", ""))
    return (
        f"{site_for('bitbucket', env)}/{env.get('BITBUCKET_REPO_FULL_NAME') or '/'.join(parts)}/pull-requests/{number}"
    )


def _in_actions(env: Mapping[str, str], site: str | None, pages: str) -> str:
    """Refuses a run that a comment started: anyone can write one, and nothing here checks who did."""
    try:
        event = msgspec.json.decode(Path(env["GITHUB_EVENT_PATH"]).read_bytes(), type=_Event)
    except (KeyError, OSError, msgspec.DecodeError) as error:
        raise UsageError(f"The workflow's event cannot be read ({error}). Pass the pull request's URL.") from error
    if event.pull_request is None or event.comment:
        raise UsageError("This run is not for a pull request. Start the workflow `on: pull_request`, or pass a URL.")
    return f"{site}/{env.get('GITHUB_REPOSITORY', '')}/{pages}/{event.pull_request.number}"
