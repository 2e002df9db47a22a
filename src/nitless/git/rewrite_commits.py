"""Rewrites a sandbox's commits with trusted authors and a signature, and joins them to the branch as it is now.

The same work always gives the same commits, so a push that a crash interrupted can be made again.
"""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from nitless.core.errors import GitError
from nitless.core.pulls import Identity
from nitless.core.text import decode
from nitless.git.bundle import BundledWork
from nitless.git.checkout import object_format
from nitless.git.repo import Repo
from nitless.git.signing import SigningKey

_MAX_MESSAGE_CHARS = 20_000


class Diverged(GitError):
    """A branch whose new commits cannot be joined with ours automatically."""


class Authorship(Struct, frozen=True, kw_only=True):
    """Who the rewritten commits are by. An author who is one of `prompters` is kept; any other becomes `author`."""

    author: Identity
    prompters: tuple[Identity, ...] = ()
    committer: Identity
    key: SigningKey | None = None


class _Commit(Struct, frozen=True):
    tree: str
    parents: tuple[str, ...]
    email: str
    time: str
    message: str


class CommitRewriter:
    """A writer of commits with the given authorship. `reword` is applied to each message."""

    def __init__(self, repo: Repo, authorship: Authorship, reword: Callable[[str], str] = str) -> None:
        self._repo, self._authorship, self._reword = repo, authorship, reword

    def rewrite(self, work: BundledWork, on_forge: Sequence[str], message: str) -> str:
        """The new tip. Files that were never committed make one more commit, with `message`."""
        if not work.bases:
            raise GitError("The work shares no commit with the repository. Ask for it to be redone on the branch.")
        order = self._repo.run("rev-list", "--topo-order", "--reverse", work.files, "--not", *work.bases, *on_forge)
        rewritten: dict[str, str] = {}
        for old in decode(order).split():
            commit = self._read(old)
            parents = [rewritten.get(parent, parent) for parent in commit.parents]
            if old != work.files:
                rewritten[old] = self._write(commit, commit.tree, parents, commit.message)
            elif len(parents) > 1 or commit.tree != self._read(parents[0]).tree:
                return self._write(commit, commit.tree, parents, message)
        return rewritten.get(work.head, work.head)

    def join(self, tip: str, work: BundledWork, pushed: str, theirs: str) -> str:
        """A commit that holds `tip` and follows `theirs`, the branch's tip. We last saw the branch at `pushed`."""
        ours = self._read(tip)
        if self._follows(theirs, tip) or ours.tree == self._read(theirs).tree:
            return theirs
        was_rewritten = not self._follows(theirs, pushed)
        if self._follows(tip, theirs) and not (was_rewritten and self._follows(tip, pushed)):
            return tip
        if was_rewritten:
            raise Diverged("Someone has rewritten the branch meanwhile")
        if not self._follows(tip, pushed):  # The agent amended or rebased commits that were already pushed.
            others = [base for base in work.bases if not self._follows(pushed, base) and self._follows(tip, base)]
            tip = self._write(ours, ours.tree, [pushed, *others], ours.message)
        if theirs == pushed:
            return tip
        merged = self._repo.attempt("merge-tree", "--write-tree", "--no-messages", tip, theirs)
        if merged.returncode:
            raise Diverged("Someone has pushed to the branch meanwhile, and their changes conflict with these")
        return self._write(ours, decode(merged.stdout).split()[0], [tip, theirs], "Merge what was pushed meanwhile")

    def _follows(self, commit: str, ancestor: str) -> bool:
        return self._repo.attempt("merge-base", "--is-ancestor", ancestor, commit).returncode == 0

    def _read(self, commit: str) -> _Commit:
        head, _, message = decode(self._repo.run("cat-file", "commit", commit)).partition("\n\n")
        author = re.search(r"^author .*<(.*)> (\d{1,10}) ", head, re.MULTILINE)
        email, time = author.groups() if author else ("", "0")
        parents = tuple(re.findall(r"^parent (\w+)$", head, re.MULTILINE))
        return _Commit(head.split()[1], parents, email, time, message)

    def _write(self, like: _Commit, tree: str, parents: Sequence[str], message: str) -> str:
        authorship = self._authorship
        author = next((each for each in authorship.prompters if each.email == like.email), authorship.author)
        head = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
        head.append(f"author {_name(author)} {like.time} +0000")
        head.append(f"committer {_name(authorship.committer)} {like.time} +0000")
        body = self._reword(message[:_MAX_MESSAGE_CHARS].replace("\0", "")).strip() or "Change"
        if authorship.key:
            signature = authorship.key.sign(_text(head, body))
            field = "gpgsig-sha256" if object_format(tree) == "sha256" else "gpgsig"
            head.append(f"{field} " + signature.replace("\n", "\n "))
        return decode(self._repo.run("hash-object", "-t", "commit", "-w", "--stdin", stdin=_text(head, body))).strip()


def _name(identity: Identity) -> str:
    name, email = (re.sub(r"[<>\x00-\x1f]", "", text).strip() for text in (identity.name, identity.email))
    return f"{name or email} <{email}>"


def _text(head: Sequence[str], body: str) -> bytes:
    return "\n".join([*head, "", body, ""]).encode(errors="replace")
