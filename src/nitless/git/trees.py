"""List the folders of a commit. Trees are kept by id, since the commits of a repository share most of them."""

import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping

from nitless.core.change import SUBMODULE_MODE, SYMLINK_MODE
from nitless.core.errors import GitError
from nitless.core.text import ancestors
from nitless.git.objects import ObjectReader

FOLDER_MODE = "040000"
_MAX_KEPT_ENTRIES, _MAX_KEPT_TOPS = 10_000, 100
_HEX = re.compile(r"[0-9a-f]+")
_MODES = {stat.S_IFDIR: FOLDER_MODE, stat.S_IFLNK: SYMLINK_MODE}

Listing = Mapping[str, tuple[str, str]]  # The mode and the object id of each name in a folder.


class Trees:
    """Threads may share this object."""

    def __init__(self, objects: ObjectReader) -> None:
        self._objects = objects
        self._kept: dict[str, Listing] = {}
        self._tops: dict[str, str] = {}  # The tree of each commit id.

    def listings(self, commit: str, folders: Iterable[str]) -> dict[str, Listing]:
        """Those of the folders that the commit has. The top one is ""."""
        if not (wanted := set(folders)):
            return {}
        below = defaultdict(list)
        for path in {above for folder in wanted for above in ancestors(f"{folder}/") if above}:
            below[path.rpartition("/")[0]].append(path)
        found: dict[str, Listing] = {}
        level = {"": self.top(commit)}
        while level:
            trees = self._read(level.values())
            found |= {folder: trees[tree] for folder, tree in level.items()}
            inner = ((path, found[folder].get(path.rpartition("/")[2])) for folder in level for path in below[folder])
            level = {path: entry[1] for path, entry in inner if entry and entry[0] == FOLDER_MODE}
        return {folder: found[folder] for folder in sorted(wanted & found.keys())}

    def top(self, commit: str) -> str:
        """The id of a commit's tree."""
        if top := self._tops.get(commit):
            return top
        name = f"{commit}^{{tree}}"
        if not (tree := self._objects.find([name]).get(name)):
            raise GitError(f"git failed: {commit} is not a commit of this repository.")
        if len(commit) == len(tree.id) and _HEX.fullmatch(commit):  # A branch may move.
            self._tops = {**(self._tops if len(self._tops) < _MAX_KEPT_TOPS else {}), commit: tree.id}
        return tree.id

    def _read(self, ids: Iterable[str]) -> dict[str, Listing]:
        kept, wanted = self._kept, set(ids)
        found = {tree: kept[tree] for tree in wanted if tree in kept}
        if new := list(wanted - found.keys()):
            objects = self._objects.find(new, with_data=True)
            for tree in new:
                if tree not in objects or objects[tree].kind != "tree":
                    raise GitError(f"The tree {tree[:10]} is missing from this clone. Fetch it without --filter.")
                found[tree] = _parse(tree, objects[tree].data)
            is_full = sum(map(len, (*kept.values(), *found.values()))) > _MAX_KEPT_ENTRIES
            self._kept = found if is_full else kept | found
        return found


def _parse(tree: str, data: bytes) -> Listing:
    """Refuses a repeated name or one with a slash, since git's own commands do not agree on what those mean."""
    id_bytes = len(tree) // 2
    rows = re.findall(rb"(?s)([0-7]{1,7}) ([^\0/]+)\0(.{%d})|(.+)" % id_bytes, data)
    if any(rest for *_, rest in rows[-1:]) or len({name for _, name, _, _ in rows}) < len(rows):
        raise GitError(f"The tree {tree[:10]} is malformed. Check the repository with `git fsck`.")
    return {name.decode(errors="replace"): (_usual_mode(int(mode, 8)), raw.hex()) for mode, name, raw, _ in rows}


def _usual_mode(mode: int) -> str:
    """As git shows it. Old trees hold others, such as 100664."""
    if (kind := mode & 0o170000) == stat.S_IFREG:
        return "100755" if mode & stat.S_IXUSR else "100644"
    return _MODES.get(kind, SUBMODULE_MODE)
