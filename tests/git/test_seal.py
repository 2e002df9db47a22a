import subprocess

import pytest

from nitless.core.pulls import Identity
from nitless.git.bundle import BundledWork
from nitless.git.rewrite_commits import Authorship, CommitRewriter, Diverged
from nitless.git.signing import SigningKey
from tests.command import nitless
from tests.sessions import is_signed_by

BOT, ASKER = Identity("bot", "bot@example.invalid"), Identity("main<tainer>\nparent x", "maintainer@example.invalid")


def saved(work, base):
    files = work.commit(message="main")
    work.git("reset", "--quiet", "HEAD^")
    return BundledWork(files, work.git("rev-parse", "HEAD^{tree}"), (work.git("rev-parse", "HEAD"),), (base,))


def own(work):
    """The work tree's own repository, so that git there can read what is written."""
    repo = work.repo
    repo.env["GIT_OBJECT_DIRECTORY"] = str(work.path / ".git/objects")
    return repo


def test_a_key_from_ssh_keygen_signs_alike_each_time_until_it_is_rotated(work, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", tmp_path / "key"], check=True)
    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf" + (tmp_path / "key").read_bytes().replace(b"\n", b"\r\n"))
    public = nitless("signing-key", "--import", tmp_path / "saved").stdout.strip()
    assert public == (tmp_path / "key.pub").read_text().strip() == nitless("signing-key").stdout.strip()
    assert b"PRIVATE KEY" not in b"".join(path.read_bytes() for path in (tmp_path / "data").glob("nitless.db*"))
    refused = nitless("signing-key", "--import", tmp_path / "key.pub")
    assert (refused.returncode, "no signing key" in refused.stderr) == (2, True)

    base = work.commit({"a": "a"})
    work.commit({"b": "b"}, "Añadir b\n\ngpgsig and more")
    key = SigningKey((tmp_path / "key").read_text())
    rewriter, done = CommitRewriter(own(work), Authorship(author=ASKER, committer=BOT, key=key)), saved(work, base)
    tip = rewriter.rewrite(done, [], "Unused")
    assert tip == rewriter.rewrite(done, [], "Unused")
    assert work.git("log", "-1", "--format=%P|%ae|%cn|%s", tip) == f"{base}|{ASKER.email}|bot|Añadir b"
    assert is_signed_by(work, public, tip)
    assert not is_signed_by(work, nitless("signing-key", "--rotate").stdout.strip(), tip)
    listed = subprocess.run(["ssh-keygen", "-lf", tmp_path / "key.pub"], capture_output=True, text=True).stdout
    assert key.fingerprint in listed


def test_a_commit_that_a_person_took_off_the_branch_is_not_put_back(work):
    base, dropped = work.commit({"a": "a"}), work.commit({"secret": "s"})
    work.commit({"b": "b"})
    rewriter, done = CommitRewriter(own(work), Authorship(author=ASKER, committer=BOT)), saved(work, dropped)
    with pytest.raises(Diverged, match="rewritten"):
        rewriter.join(rewriter.rewrite(done, [], "Unused"), done, pushed=dropped, theirs=base)
