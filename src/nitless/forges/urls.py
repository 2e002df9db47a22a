"""The web addresses of pull requests and issues, for records that hold only a repository and a number."""

from nitless.core.pulls import RepoRef
from nitless.forges.kinds import is_bitbucket_cloud

_PULL_PATHS = {"github": "pull", "gitea": "pulls", "gitlab": "-/merge_requests", "bitbucket": "pull-requests"}


def topic_url(kind: str, repo: RepoRef, number: int, *, is_pull: bool) -> str:
    name = repo.name
    if kind == "bitbucket" and not is_bitbucket_cloud(repo.site):
        project, _, slug = name.partition("/")
        name = (
            f"users/{project[1:]}/repos/{slug}"
            if project.startswith("~")
            else f"projects/{project.upper()}/repos/{slug}"
        )
    issues = "-/issues" if kind == "gitlab" else "issues"
    return f"{repo.site}/{name}/{_PULL_PATHS[kind] if is_pull else issues}/{number}"
