"""What a sandbox may read from each forge's API.

These are allowlists, since a token may also read hooks, keys, variables and other repositories.
"""

import re
from collections.abc import Callable
from urllib.parse import quote

from msgspec import Struct

from nitless.core.pulls import Dialect

_NOTHING = re.compile(r"(?!)")


class ForgeApi(Struct, frozen=True, kw_only=True):
    """The readable part of one forge's API. The patterns match what follows the repository's path."""

    repo_path: Callable[[str], str]  # From the repository's name.
    readable: re.Pattern[str]
    logs: re.Pattern[str] = _NOTHING  # Not JSON, and perhaps kept on another host. Group 1 is the job or run.
    commit_keys: tuple[str, ...] = ()  # Where that job's or run's JSON names its commit.
    file_json: re.Pattern[str] = _NOTHING  # Gives a file in JSON. Group 1 is its path, if the request names one.
    raw_file: re.Pattern[str] = _NOTHING  # Gives a file as it is. Group 1 is its path, perhaps after a ref.
    nameless_files: re.Pattern[str] = _NOTHING  # Gives content whose paths cannot be checked.
    parameters: frozenset[str] | None = None  # The allowed query parameters. None allows all.
    shows_unpublished: bool = False  # Drafts or internal notes come mixed with the rest.
    confidential_parent: re.Pattern[str] = _NOTHING  # Checked first: its children carry no flag of their own.
    guide: str  # Example paths, for the agent's prompt.


def _paths(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE | re.ASCII)


_GITHUB = ForgeApi(
    repo_path=lambda name: f"/repos/{name}",
    # An issue's timeline and relations show issues of other repositories, and `:` compares with a fork.
    readable=_paths(
        r"""(?! /issues/[^/]+/(?i: timeline | dependencies | blocks | sub_issues | parent ) )
        (?: /(?:
            archive | assignees | branches | check-runs | check-suites | comments | commits | contents | contributors
          | git | issues | labels | languages | license | media | milestones | pulls | raw | readme | releases
          | statuses | tags | topics | actions/(?:jobs|runs|tasks|workflows)
        )(?:/.*)? | /compare/[^:]+ )?"""
    ),
    logs=_paths(r"(/actions/(?:jobs|runs)/\d+) (?:/attempts/\d+)? /logs/?"),
    commit_keys=("head_sha",),
    file_json=_paths(r"/contents/(.+) | /(?: readme | license ) (?:/.*)?"),
    raw_file=_paths(r"/(?: raw | media )/(.+)"),
    nameless_files=_paths(r"/(?: archive | git/blobs ) (?:/.*)?"),
    guide="issues/NUMBER/comments, pulls/NUMBER/reviews and actions/runs. `gh` works too, where it is installed.",
)

# The project's own page is left out, since it shows a maintainer the token that registers runners.
_GITLAB = ForgeApi(
    repo_path=lambda name: f"/projects/{quote(name, safe='')}",
    readable=_paths(
        r"""/issues (?: /\d+ (?: /notes | /discussions )? )?
          | /merge_requests (?: /\d+ (?: /notes | /discussions | /approvals | /commits | /diffs | /pipelines )? )?
          | /pipelines (?: /\d+ (?: /jobs | /test_report )? )?
          | /jobs/\d+ (?: /trace )?
          | /repository/commits/[0-9a-f]+/statuses"""
    ),
    logs=_paths(r"(/jobs/\d+)/trace"),
    commit_keys=("commit", "id"),
    parameters=frozenset(
        {"labels", "order_by", "page", "per_page", "ref", "scope", "sha", "sort", "source_branch", "state", "status"}
    ),
    shows_unpublished=True,
    confidential_parent=_paths(r"/issues/\d+"),
    guide="issues/NUMBER/notes, merge_requests/NUMBER/discussions, merge_requests/NUMBER/pipelines, pipelines/ID/jobs"
    " and jobs/ID/trace, as on GitLab. Add `?page=2` for more.",
)

_BITBUCKET_CLOUD = ForgeApi(
    repo_path=lambda name: f"/repositories/{quote(name)}",
    readable=_paths(
        r"""/pullrequests (?: /\d+ (?: /comments(?:/\d+)? | /commits | /statuses )? )? /?
          | /pipelines (?: /[{}0-9a-f-]+ (?: /steps (?: /[{}0-9a-f-]+ (?:/log)? )? )? )? /?
          | /commit/[0-9a-f]+/statuses"""
    ),
    logs=_paths(r"(/pipelines/[^/]+)/steps/[^/]+/log/?"),
    commit_keys=("target", "commit", "hash"),
    parameters=frozenset({"page", "pagelen", "sort", "state", "target.branch", "target.commit.hash"}),
    shows_unpublished=True,
    guide="pullrequests/NUMBER/comments, pullrequests/NUMBER/statuses, pipelines/NUMBER/steps and"
    " pipelines/NUMBER/steps/UUID/log, as on Bitbucket Cloud. Add `?page=2` for more.",
)

_BITBUCKET_DATACENTER = ForgeApi(
    repo_path=lambda name: "/projects/{}/repos/{}".format(*quote(name).split("/", 1)),
    readable=_paths(r"/pull-requests (?: /\d+ (?: /activities | /changes | /comments/\d+ | /commits )? )?"),
    parameters=frozenset({"at", "limit", "order", "start", "state"}),
    shows_unpublished=True,
    guide="pull-requests/NUMBER and pull-requests/NUMBER/activities, as on Bitbucket Data Center."
    " Add `?start=25` for more.",
)

APIS: dict[Dialect, ForgeApi] = {
    "github": _GITHUB,
    "gitlab": _GITLAB,
    "bitbucket_cloud": _BITBUCKET_CLOUD,
    "bitbucket_datacenter": _BITBUCKET_DATACENTER,
}
