"""Rebase an old patch in memory, so that what an author changed stands apart from what the base did."""

import tempfile
from pathlib import Path

from nitless.core.change import Change, FileDiff
from nitless.core.text import decode
from nitless.git.repo import Repo


def replay(repo: Repo, old: Change, base: str) -> str:
    """The tree that `old` would give on top of `base`. Where they conflict, the base's text is kept."""
    if old.revisions.base == base:
        return old.revisions.head
    on_base = repo.entries(base, (file.old_path for file in old.files))
    rows = []
    with tempfile.TemporaryDirectory(prefix="nitless-") as name:
        scratch = Path(name)
        for file in old.files:
            current = on_base[file.old_path].blob if file.old_path in on_base else None
            blob = file.new_blob
            if current != file.old_blob and not (blob := _merge(repo, scratch, current, file)):
                continue
            rows.append(f"0 {'0' * len(base)}\t{file.old_path}\0")
            if blob:
                rows.append(f"{file.new_mode} {blob}\t{file.path}\0")
        index = {"GIT_INDEX_FILE": str(scratch / "index")}
        repo.run("read-tree", base, env=index)
        repo.run("update-index", "--replace", "-z", "--index-info", stdin="".join(rows).encode(), env=index)
        return decode(repo.run("write-tree", "--missing-ok", env=index)).strip()


def _merge(repo: Repo, scratch: Path, current: str | None, file: FileDiff) -> str | None:
    ids = [blob for blob in (current, file.old_blob, file.new_blob) if blob]
    blobs = repo.blobs(ids)
    if len(ids) < 3 or blobs.keys() != set(ids):
        return None
    for blob, data in blobs.items():
        (scratch / blob).write_bytes(data)
    merged = repo.attempt("merge-file", "--stdout", "--ours", *(str(scratch / blob) for blob in ids))
    if merged.returncode:
        return None
    return decode(repo.run("hash-object", "-w", "--stdin", stdin=merged.stdout)).strip()
