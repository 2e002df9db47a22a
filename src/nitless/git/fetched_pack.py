"""Take the content of hidden files out of a pack that the forge sent for a sandbox.

A blob stays only if a commit holds it at a path that is not hidden. So asking for a blob or a tree by id gains nothing.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from nitless.core.change import SUBMODULE_MODE
from nitless.core.errors import GitError
from nitless.core.text import decode
from nitless.git.checkout import object_format, stream
from nitless.git.repo import Repo
from nitless.git.stubs import EMPTY_BLOBS, Stubs
from nitless.git.trees import FOLDER_MODE, MAX_ENTRIES, MAX_PATH_BYTES, split_entry, tree_entries

MAX_OBJECTS = 1_000_000
TOO_MUCH = "That is too much to fetch at once. Name one branch, and add --depth."


def remove_hidden(
    pack: Path, tips: Collection[str], known: Repo, hide: Callable[[str], bool], has_stub: Callable[[str], bool]
) -> Stubs:
    """Rewrites `pack`, which has a folder to itself and was sent for `tips`. Returns the stubs that it then needs.

    `known` may have the trees that the pack leaves out. A blob that already has a stub is removed whatever its path,
    since git refuses a second object with the same id.
    """
    repo = Repo.create(pack.parent / "git", object_format(next(iter(tips))))
    objects = _add_pack(repo, pack)
    if objects["blob"] and not (objects["commit"] or objects["tag"]):
        raise GitError("A file cannot be fetched by its id, since it may be hidden. Fetch a commit that has it.")
    (repo.folder / "objects/info/alternates").write_text(f"{known.folder / 'objects'}\n")
    walk = _TreeWalk(repo)
    # Only what the forge sent counts: `known` also has the agent's commits, which could give a blob any path.
    at_tips = list(walk.new_files(set(tips).intersection([*objects["commit"], *objects["tag"]])))
    in_history = list(walk.new_files(objects["commit"]))
    hidden = set(filter(hide, {path for path, _ in (*at_tips, *in_history)}))
    shown = {blob for path, blob in (*at_tips, *in_history) if path not in hidden}
    blobs = {blob for blob in objects["blob"] if blob not in shown or has_stub(blob)} - EMPTY_BLOBS
    if blobs:
        kept = "".join(f"{each}\n" for ids in objects.values() for each in ids if each not in blobs)
        pack.unlink()
        packing = ("pack-objects", "--quiet", "--stdout", "--window=0")
        with stream(repo, *packing, stdin=kept.encode()) as packed, pack.open("wb") as file:
            shutil.copyfileobj(packed, file)
    return Stubs(frozenset(path for path, blob in at_tips if path in hidden or has_stub(blob)), frozenset(blobs))


def _add_pack(repo: Repo, pack: Path) -> dict[str, list[str]]:
    """Returns the ids of the pack's objects, by type."""
    with pack.open("rb") as file:
        if int.from_bytes(file.read(12)[8:]) > MAX_OBJECTS:
            raise GitError(TOO_MUCH)
    (folder := repo.folder / "objects/pack").mkdir()
    pack.rename(folder / "pack-0.pack")
    pack.symlink_to(folder / "pack-0.pack")
    repo.run("index-pack", "--no-rev-index", str(folder / "pack-0.pack"))
    listing = repo.run("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)")
    objects: dict[str, list[str]] = defaultdict(list)
    for kind, object_id in map(str.split, decode(listing).splitlines()):
        objects[kind].append(object_id)
    return objects


class _TreeWalk:
    """Lists the files of many commits. Git's own walk names a blob once, but here each of its paths counts."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._seen: dict[bytes, set[bytes]] = defaultdict(set)  # The entries of each folder.
        self._count = 0

    def new_files(self, commits: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each path and blob that no earlier call gave. Missing trees, and ids that are no commits, are passed over."""
        level = {f"{commit}^{{commit}}^{{tree}}": [b""] for commit in commits}
        while level:
            below: dict[str, list[bytes]] = defaultdict(list)
            for folder, entry in self._new_entries(level):
                mode, name, object_id = split_entry(entry)
                self._count += 1
                if self._count > MAX_ENTRIES or len(folder + name) > MAX_PATH_BYTES:
                    raise GitError(TOO_MUCH)
                if mode == FOLDER_MODE:
                    below[object_id].append(folder + name + b"/")
                elif mode != SUBMODULE_MODE:
                    yield os.fsdecode(folder + name), object_id
            level = below

    def _new_entries(self, folders_by_tree: dict[str, list[bytes]]) -> Iterator[tuple[bytes, bytes]]:
        wanted = "".join(f"{tree}\n" for tree in folders_by_tree).encode()
        with stream(self._repo, "cat-file", "--batch", "--buffer", stdin=wanted) as trees:
            for folders in folders_by_tree.values():
                tree, kind, *size = trees.readline().split()
                content = trees.read(int(size[0]) + 1) if size else b""
                entries = set(tree_entries(tree.decode(), content[:-1])) if kind == b"tree" else set()
                for folder in folders:
                    new = entries - self._seen[folder]
                    self._seen[folder] |= new
                    yield from ((folder, entry) for entry in new)
