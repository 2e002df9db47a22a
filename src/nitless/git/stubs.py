"""Keep some files out of a sandbox's clone, without changing a commit.

Each of their blobs is replaced by a stub under the same id, so that log, diff, merge and commit still work. A sparse
checkout leaves them out of the work tree, so that git does not take them for deleted.
"""

import hashlib
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from nitless.core.change import SUBMODULE_MODE
from nitless.core.errors import GitError
from nitless.git.repo import Repo

STUB_TEXT = "nitless hides this file"
_MAX_LISTING_BYTES = 128 * 2**20
# An empty file hides nothing, and every new empty file has the same id.
EMPTY_BLOBS = frozenset(hashlib.new(name, b"blob 0\0").hexdigest() for name in ("sha1", "sha256"))


class Stubs(Struct, frozen=True):
    """The hidden paths at a clone's tips, and the blobs in its history that only hidden paths hold."""

    paths: frozenset[str] = frozenset()
    blobs: frozenset[str] = frozenset()

    def objects(self) -> Iterator[tuple[str, bytes]]:
        """The stubs as loose objects, by their names in `.git`."""
        for blob in sorted(self.blobs):
            text = f"{STUB_TEXT} ({blob[:16]}).\n".encode()  # Git bases no delta on a blob under 50 bytes.
            yield f"objects/{blob[:2]}/{blob[2:]}", zlib.compress(b"blob %d\0%s" % (len(text), text))

    def sparse_patterns(self) -> bytes:
        """The text of `.git/info/sparse-checkout`."""
        literal = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in sorted(self.paths))
        return os.fsencode("\n".join(["/*", *("!/" + re.sub(r"[\r\n]", "?", path) for path in literal), ""]))


def find_stubs(repo: Repo, commits: Sequence[str], tips: Iterable[str], hide: Callable[[str], bool]) -> Stubs:
    """Lists the first commit whole, and of each other only what differs from the one before it."""
    files = list(files_of(repo, commits[0]).items())
    for before, commit in pairwise(commits):
        fields = _fields(repo, "diff-tree", "-r", "-z", "--diff-filter=AMT", before, commit)
        rows = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
        files += [(path, row[3]) for row, path in rows if row[1] != SUBMODULE_MODE]
    hidden = set(filter(hide, {path for path, _ in files}))
    blobs = {blob for path, blob in files if path in hidden} - {blob for path, blob in files if path not in hidden}
    at_tips = {path for tip in set(tips) for path in files_of(repo, tip)} if hidden else set()
    return Stubs(frozenset(hidden & at_tips), frozenset(blobs - EMPTY_BLOBS))


def files_of(repo: Repo, commit: str) -> dict[str, str]:
    """The blob at each path."""
    rows = (row.partition("\t") for row in _fields(repo, "ls-tree", "-r", "-z", commit))
    return {path: details.split()[2] for details, _, path in rows if not details.startswith(SUBMODULE_MODE)}


def _fields(repo: Repo, *args: str) -> list[str]:
    """Within a limit, since a few small trees can nest into billions of files."""
    listing, is_whole = repo.run_up_to(_MAX_LISTING_BYTES, *args)
    if not is_whole:
        raise GitError("The files of a commit could not be listed. It may have too many for a sandbox.")
    return os.fsdecode(listing).split("\0")[:-1]
