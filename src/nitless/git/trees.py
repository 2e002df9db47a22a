"""List the folders of a commit. Trees are kept by id, since the commits of a repository share most of them."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from nitless.core.change import SUBMODULE_MODE, SYMLINK_MODE
from nitless.core.errors import GitError
from nitless.core.text import ancestors
from nitless.git.objects import ObjectReader

FOLDER_MODE = "040000"
_MAX_KEPT_ENTRIES, _MAX_KEPT_TOPS = 10_000, 100
MAX_ENTRIES, MAX_PATH_BYTES = 2_000_000, 4096  # A few small trees can nest into billions of files.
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

    def new_files(self, commits: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, str, str]]:
        """Takes each commit's parents. Gives the commit, path and blob of each file that no parent has at that path."""
        count = 0
        for commit, parents in commits.items():
            folders = [(b"", self.top(commit), [self.top(parent) for parent in parents])]
            while folders:
                folder, tree, others = folders.pop()
                trees = self._entries({tree, *others})
                theirs = {entry for other in others for entry in trees[other]}
                replaced = [split_entry(entry) for entry in theirs.difference(trees[tree])]
                below = defaultdict(list)
                for _, name, object_id in (each for each in replaced if each[0] == FOLDER_MODE):
                    below[name].append(object_id)
                for mode, name, object_id in (split_entry(entry) for entry in trees[tree] if entry not in theirs):
                    count += 1
                    if count > MAX_ENTRIES or len(folder + name) > MAX_PATH_BYTES:
                        raise GitError("The commits have far too many files, or too long a path. Remove them.")
                    if mode == FOLDER_MODE:
                        folders.append((folder + name + b"/", object_id, below[name]))
                    elif mode != SUBMODULE_MODE:
                        yield commit, os.fsdecode(folder + name), object_id

    def _entries(self, ids: set[str]) -> dict[str, list[bytes]]:
        objects = self._objects.find(list(ids), with_data=True)
        for tree in ids:
            if tree not in objects or objects[tree].kind != "tree":
                raise GitError(f"The tree {tree[:10]} is missing from this clone. Fetch it without --filter.")
        return {tree: tree_entries(tree, objects[tree].data) for tree in ids}

    def _read(self, ids: Iterable[str]) -> dict[str, Listing]:
        kept, wanted = self._kept, set(ids)
        found = {tree: kept[tree] for tree in wanted if tree in kept}
        if new := wanted - found.keys():
            found |= {tree: _listing(tree, entries) for tree, entries in self._entries(new).items()}
            is_full = sum(map(len, (*kept.values(), *found.values()))) > _MAX_KEPT_ENTRIES
            self._kept = found if is_full else kept | found
        return found


def tree_entries(tree: str, data: bytes) -> list[bytes]:
    """A tree's entries as they are stored, which makes them cheap to compare. `split_entry` reads one."""
    entry = rb"(?s)[0-7]{1,7} [^\0]+\0.{%d}" % (len(tree) // 2)
    entries: list[bytes] = re.findall(entry + b"|.+", data)
    if entries and not re.fullmatch(entry, entries[-1]):
        raise _malformed(tree)
    return entries


def split_entry(entry: bytes) -> tuple[str, bytes, str]:
    """Its mode, name and object id."""
    mode, _, rest = entry.partition(b" ")
    name, _, object_id = rest.partition(b"\0")
    return _usual_mode(int(mode, 8)), name, object_id.hex()


def _listing(tree: str, entries: Sequence[bytes]) -> Listing:
    """Refuses a repeated name or one with a slash, since git's own commands do not agree on what those mean."""
    rows = list(map(split_entry, entries))
    names = {name for _, name, _ in rows}
    if len(names) < len(rows) or b"/" in b"".join(names):
        raise _malformed(tree)
    return {name.decode(errors="replace"): (mode, object_id) for mode, name, object_id in rows}


def _malformed(tree: str) -> GitError:
    return GitError(f"The tree {tree[:10]} is malformed. Check the repository with `git fsck`.")


def _usual_mode(mode: int) -> str:
    """As git shows it. Old trees hold others, such as 100664."""
    if (kind := mode & 0o170000) == stat.S_IFREG:
        return "100755" if mode & stat.S_IXUSR else "100644"
    return _MODES.get(kind, SUBMODULE_MODE)
