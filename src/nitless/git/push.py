"""Ask a remote about its branches, and move one of them forward. Nothing here can force."""

import re

from nitless.core.errors import GitError
from nitless.core.pulls import Remote
from nitless.core.text import clip, decode, squeeze
from nitless.git.cache import remote_environment
from nitless.git.repo import Repo, git_error_text

_LIST_SECONDS = 120
_PUSH_SECONDS = 1800


class NeedsHistory(GitError):
    """A push refused because the remote, such as a stale fork, lacks the history behind our shallow copy."""


def default_branch(repo: Repo, remote: Remote) -> str:
    if found := re.search(r"^ref: refs/heads/(.+)\tHEAD$", _list(repo, remote, "HEAD"), re.MULTILINE):
        return found[1]
    raise GitError(f"{remote.url} has no commits yet. Push a first one.")


def branch_tip(repo: Repo, remote: Remote, branch: str) -> str | None:
    ref = f"refs/heads/{branch}"
    rows = (row.partition("\t") for row in _list(repo, remote, ref).splitlines())
    return next((commit for commit, _, name in rows if name == ref), None)


def push(repo: Repo, remote: Remote, commit: str, branch: str) -> None:
    arguments = ("push", "--porcelain", "--no-verify", "--", remote.url, f"{commit}:refs/heads/{branch}")
    result = repo.attempt(*arguments, env=remote_environment(remote), timeout=_PUSH_SECONDS)
    if result.returncode:
        refused = re.search(r"^!\t.*\t(.*)$", decode(result.stdout), re.MULTILINE)
        remote_lines = re.findall(r"^remote: *(\S.*)$", decode(result.stderr), re.MULTILINE)
        why = clip(squeeze(" ".join([refused[1] if refused else git_error_text(result), *remote_lines])), 400).rstrip(
            "."
        )
        raise (NeedsHistory if "shallow update" in why else GitError)(f"The forge did not take the push: {why}.")


def _list(repo: Repo, remote: Remote, pattern: str) -> str:
    arguments = ("ls-remote", "--symref", "--", remote.url, pattern)
    result = repo.attempt(*arguments, env=remote_environment(remote), timeout=_LIST_SECONDS)
    if result.returncode:
        raise GitError(
            f"Could not reach {remote.url}: {git_error_text(result)}. Check that the token may read its code."
        )
    return decode(result.stdout)
