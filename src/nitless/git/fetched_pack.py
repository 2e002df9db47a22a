"""Take the content of hidden files out of a pack that the forge sent for a sandbox.

A blob stays only if a commit holds it at a path that is not hidden. So asking for a blob or a tree by id gains nothing.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from nitless.core.errors import GitError
from nitless.core.text import decode
from nitless.git.checkout import object_format, stream
from nitless.git.repo import Repo
from nitless.git.stubs import EMPTY_BLOBS, Stubs

MAX_OBJECTS = 1_000_000
TOO_MUCH = "That is too much to fetch at once. Name one branch, and add --depth."
_MAX_ENTRIES, _MAX_PATH_BYTES = 2 * MAX_OBJECTS, 4096  # A few small trees can nest into billions of files.
_TREE, _SUBMODULE = b"40000", b"160000"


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
    walk = _TreeWalk(repo, len(next(iter(tips))) // 2)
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

    def __init__(self, repo: Repo, id_bytes: int) -> None:
        self._repo, self._id_bytes = repo, id_bytes
        self._entry = re.compile(rb"\d+ [^\0]+\0.{%d}" % id_bytes, re.DOTALL)
        self._seen: dict[bytes, set[bytes]] = defaultdict(set)  # The entries of each folder.
        self._count = 0

    def new_files(self, commits: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each path and blob that no earlier call gave. Missing trees, and ids that are no commits, are passed over."""
        level = {f"{commit}^{{commit}}^{{tree}}": [b""] for commit in commits}
        while level:
            below: dict[str, list[bytes]] = defaultdict(list)
            for folder, entry in self._new_entries(level):
                mode, _, name = entry[: -self._id_bytes - 1].partition(b" ")
                path, object_id = folder + name, entry[-self._id_bytes :].hex()
                self._count += 1
                if self._count > _MAX_ENTRIES or len(path) > _MAX_PATH_BYTES:
                    raise GitError(TOO_MUCH)
                if mode.lstrip(b"0") == _TREE:
                    below[object_id].append(path + b"/")
                elif mode != _SUBMODULE:
                    yield os.fsdecode(path), object_id
            level = below

    def _new_entries(self, folders_by_tree: dict[str, list[bytes]]) -> Iterator[tuple[bytes, bytes]]:
        wanted = "".join(f"{tree}\n" for tree in folders_by_tree).encode()
        with stream(self._repo, "cat-file", "--batch", "--buffer", stdin=wanted) as trees:
            for folders in folders_by_tree.values():
                _, kind, *size = trees.readline().split()
                content = trees.read(int(size[0]) + 1) if size else b""
                entries = set(self._entry.findall(content)) if kind == b"tree" else set()
                for folder in folders:
                    new = entries - self._seen[folder]
                    self._seen[folder] |= new
                    yield from ((folder, entry) for entry in new)
