"""The files that a session may push only with its owner's consent: CI runs them with secrets, or they steer nitless."""

import hashlib
import re
from collections.abc import Sequence

from msgspec import Struct

from nitless.agent.hidden_files import differing_paths
from nitless.config.layers import REPO_FILE
from nitless.core.text import decode
from nitless.git.repo import Repo

_AT_THE_TOP = re.compile(
    r"\.(?:circleci|buildkite|woodpecker|semaphore|tekton|teamcity|gitmodules)|jenkinsfile.*|\.nitless\.toml"
    r"|(?:.*-ci|.*pipelines|\.?(?:travis|drone|woodpecker|cirrus|appveyor|cloudbuild|buildspec))\.(?:ya?ml|json|star)",
    re.IGNORECASE,
)
_IN_A_DOT_FOLDER = re.compile(r"workflows|actions|ci", re.IGNORECASE)


class ProtectedChanges(Struct, frozen=True):
    """Changed protected files. `digest` covers their content, so the owner confirms only what they were shown."""

    paths: tuple[str, ...]
    digest: str


def protected_changes(repo: Repo, commit: str, trusted: Sequence[str]) -> ProtectedChanges | None:
    """The protected files that differ from every `trusted` commit. So merging the target needs no confirmation."""
    ours = _protected_entries(repo, commit)
    paths = sorted(differing_paths(ours, [_protected_entries(repo, each) for each in trusted]))
    content = repr([(path, ours.get(path)) for path in paths]).encode()
    return ProtectedChanges(tuple(paths), hashlib.sha256(content).hexdigest()[:32]) if paths else None


def _protected_entries(repo: Repo, commit: str) -> dict[str, str]:
    """Map each protected path to an id of its content. A folder is one entry, with the id of its tree."""
    top = _listing(repo, commit)
    found = {name: entry for name, entry in top.items() if _AT_THE_TOP.fullmatch(name)}
    for folder, entry in top.items():
        mode, _, tree = entry.split()
        if folder.startswith(".") and mode == "040000":
            found |= {f"{folder}/{n}": e for n, e in _listing(repo, tree).items() if _IN_A_DOT_FOLDER.fullmatch(n)}
        elif folder.startswith(".") and mode == "120000":  # A symlink could point to a folder of workflows.
            found[folder] = entry
    for real, text in repo.read_through_links(commit, [REPO_FILE]).values():
        found[real] = hashlib.sha256(text.encode()).hexdigest()
    return found


def _listing(repo: Repo, tree: str) -> dict[str, str]:
    rows = (row.partition("\t") for row in decode(repo.run("ls-tree", "-z", tree)).split("\0")[:-1])
    return {name: entry for entry, _, name in rows}
