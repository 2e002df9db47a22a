"""Refuse work that undoes people's changes to hidden files, as `git merge -s ours` or `git reset --soft` can."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

from nitless.core.text import decode
from nitless.git.bundle import BadBundle
from nitless.git.repo import Repo, TreeEntry

MergeBase = Callable[[str, str], str]

_MAX_SIDES = 30  # They are compared in pairs.
_PATHS_SHOWN = 20


def check_merge(
    repo: Repo, commit: str, sides: Collection[str], hide: Callable[[str], bool], merge_base: MergeBase
) -> None:
    """`commit` must have the hidden files that a merge of `sides`, which are commits on the forge, would have."""
    listings = (repo.run("diff-tree", "-r", "-z", "--name-only", side, commit) for side in sides)
    paths = list(filter(hide, {path for listing in listings for path in decode(listing).split("\0")[:-1]}))
    if not paths:
        return
    if len(sides) > _MAX_SIDES:
        raise BadBundle(f"The work merges more than {_MAX_SIDES} commits of the forge. Merge only the newest.")
    known: dict[str, dict[str, TreeEntry]] = {}

    def files_at(commit: str) -> Mapping[str, TreeEntry]:
        if commit not in known:
            entries = repo.entries(commit, paths).items()
            known[commit] = {path: entry for path, entry in entries if entry.mode.startswith(("10", "12"))}
        return known[commit]

    undone = defaultdict(list)
    for path in sorted({path for side in sides for path in files_at(side)}):
        side = _side_to_keep(path, sides, files_at, merge_base)
        if files_at(side).get(path) != files_at(commit).get(path):
            undone[side].append(path)
    for side, its_paths in undone.items():
        raise BadBundle(
            "The work undoes changes that people made to hidden files. Bring them back with "
            f"`git reset {side[:12]} -- {shlex.join(its_paths[:_PATHS_SHOWN])}`, and commit."
        )


def _side_to_keep(
    path: str, sides: Collection[str], files_at: Callable[[str], Mapping[str, TreeEntry]], merge_base: MergeBase
) -> str:
    """A side gives way if another has changed the file since they parted, and it has not."""
    versions = {side: files_at(side).get(path) for side in sorted(sides)}

    def gives_way(side: str) -> bool:
        others = (other for other in versions if versions[other] != versions[side])
        return any(files_at(merge_base(*sorted((side, other)))).get(path) == versions[side] for other in others)

    left = {version: side for side, version in versions.items() if not gives_way(side)}
    if len(left) != 1:
        raise BadBundle(
            f"{path} is hidden and was changed on both sides, so only a person can merge it. Undo the merge or rebase."
        )
    return left.popitem()[1]
