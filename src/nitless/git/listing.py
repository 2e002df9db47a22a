"""List the files of a commit with their sizes. That is slow in a large repository, so it can be started early."""

import re
import weakref
from concurrent.futures import Future, ThreadPoolExecutor

from nitless.core.text import decode
from nitless.git.repo import Repo

_ROW = re.compile(r"\x0010\d{4} blob (\w+) +(\w+)\t([^\0]*)")
_started = weakref.WeakKeyDictionary[Repo, tuple[str, Future[bytes]]]()


def start_listing(repo: Repo, commit: str) -> None:
    """The next `list_files` of this commit uses the result."""
    pool = ThreadPoolExecutor(1)
    _started[repo] = commit, pool.submit(_ls_tree, repo, commit)
    pool.shutdown(wait=False)


def list_files(repo: Repo, commit: str) -> tuple[dict[str, str], dict[str, int]]:
    """The blob of each regular file, and the size of those that this clone has."""
    started = _started.pop(repo, None)
    output = started[1].result() if started and started[0] == commit else _ls_tree(repo, commit)
    rows = _ROW.findall(decode(b"\0" + output))
    return {path: blob for blob, _, path in rows}, {path: int(size) for _, size, path in rows if size.isdigit()}


def _ls_tree(repo: Repo, commit: str) -> bytes:
    # Through a pipe, git would stop after each 64 kB until this thread gets Python's lock.
    with repo.output_file("ls-tree", "-r", "-z", "--long", commit) as file:
        file.seek(0)
        return file.read()
