"""Refuse work that copies or changes what the agent was not shown: hidden files, and values that were masked for it."""

from collections.abc import Callable, Sequence

from nitless.core.secrets import MASK, redact, redact_output
from nitless.core.text import decode
from nitless.git.bundle import BadBundle, BundledWork
from nitless.git.repo import Repo
from nitless.git.stubs import EMPTY_BLOBS, STUB_TEXT

Listing = Callable[[str], dict[str, str]]  # Gives a commit's blob at each path.


def changed_paths(files_of: Listing, commit: str, trusted: Sequence[str]) -> set[str]:
    """The paths that differ from every `trusted` commit. That leaves out what a merge brought in."""
    return differing_paths(files_of(commit), [files_of(each) for each in set(trusted)])


def check_new_files(
    repo: Repo,
    files_of: Listing,
    saves: Sequence[BundledWork],
    start: str,
    hide: Callable[[str], bool],
    checked: set[str],
) -> None:
    """Each new file in each commit of the last save must have content that the sandbox sent, or could see in a base.

    Otherwise its id alone would make the host fill in a hidden file. `checked` keeps the commits that need no new look.
    """
    work = saves[-1]
    commits = {commit: parents for commit, parents in work.commits.items() if commit not in checked}
    unsent = [file for file in repo.trees.new_files(commits) if not any(file[2] in each.objects for each in saves)]
    if unsent:
        wanted = {blob for _, _, blob in unsent}
        bases = {base: files_of(base) for base in {start}.union(*(each.bases for each in saves))}
        seen = {blob for files in bases.values() for path, blob in files.items() if blob in wanted and not hide(path)}
        unsent = [(commit, path, blob) for commit, path, blob in unsent if blob not in seen and blob not in EMPTY_BLOBS]
        for commit, path, _ in unsent:
            # A rebase repeats people's changes to a hidden file. `check_hidden_files` judges how that file ends up.
            if not (hide(path) and any(path in bases[base] for base in (start, *work.bases))):
                raise BadBundle(
                    f"{path} is or copies a hidden file. Take it out of the index and of every commit, branch and "
                    f"stash. `git reset {(commits[commit] or [start])[0][:12]}` does that for this branch, and keeps "
                    "your files. Then delete the file if it is there."
                )
    checked.update(commits.keys() - {commit for commit, _, _ in unsent})


def check_hidden_files(
    repo: Repo, files_of: Listing, commit: str, trusted: Sequence[str], hide: Callable[[str], bool]
) -> None:
    """`trusted[0]` is the commit that the work started from. A file that the agent creates may have any name."""
    ours, others = files_of(commit), [files_of(each) for each in dict.fromkeys(trusted)]
    changed = sorted(differing_paths(ours, others))
    for path in changed:
        if hide(path) and any(path in files for files in others):
            raise BadBundle(
                f"{path} is or copies a hidden file, which must stay as it is. "
                f"Undo that with `git reset {trusted[0][:12]} -- PATH`, and leave the change to a person."
            )
    edited = {
        path: (files[path], ours[path])
        for files in reversed(others)
        for path in changed
        if path in ours and path in files
    }
    blobs = repo.blobs(blob for sides in edited.values() for blob in sides)
    for path, sides in edited.items():
        old, new = (decode(blobs.get(blob, b"")) for blob in sides)
        if new.startswith(STUB_TEXT):
            raise BadBundle(
                f"{path} has the same content as a hidden file, and now holds its stub. "
                "Run `git checkout -q HEAD -- PATH; git update-index --skip-worktree PATH; rm PATH`, "
                "after undoing any commit of the stub."
            )
        if new.count(MASK) > old.count(MASK) and redact_output(redact(old, path)) != old:
            raise BadBundle(
                f"{path} now has {MASK} in place of a real value. Restore the file with "
                f"`git checkout {trusted[0][:12]} -- PATH`, and edit only the other lines."
            )


def differing_paths(ours: dict[str, str], others: Sequence[dict[str, str]]) -> set[str]:
    return set.intersection(*({path for path, _ in ours.items() ^ each.items()} for each in others))
