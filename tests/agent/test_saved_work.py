"""Work outlives its sandbox, and only a sound bundle gets out."""

import pytest
import sqlalchemy as sa

from nitless.agent import sandbox_session
from nitless.agent.state import SessionStorage
from nitless.core.sessions import SessionNotice
from nitless.forges.connect import connect
from nitless.git.signing import SigningKey, new_private_text
from nitless.store import session_work, sessions
from nitless.store.session_work import TakenOver
from tests.repos import readers_in
from tests.sessions import FIXED, fetched, fix_app, is_signed_by, propose, shell

STATE = "git branch --show-current; git log --format=%s; git status --short; git stash list | wc -l; stat -c '%A %N' *"


async def test_the_next_turn_has_the_files_the_commits_and_the_transcript(bench, agent):
    work = """
        git checkout -qb mine; echo one > one; git add one; git commit -qm One
        echo later >> one; git stash -q; rm old.txt; echo changed >> app.py
        printf '\\0\\1' > 'new file'; chmod +x 'new file'; ln -s /etc/passwd link
        touch forced.log; git add -f forced.log
    """
    agent.will(shell(work), shell(STATE), shell("touch ignored.log"), "First turn.", shell(STATE), "Second turn.")
    await bench.turn()
    await bench.turn()
    assert agent.results[-1] == agent.results[1]
    assert agent.results[-1].startswith("mine\nOne\nChange\n")
    assert "First turn." in agent.requests[-1].text


async def test_a_large_file_is_stored_once_comes_back_whole_and_goes_with_its_last_use(bench, agent):
    chunks = session_work.chunks.c
    query = sa.select(chunks.bundle, sa.func.sum(sa.func.length(chunks.data))).group_by(chunks.bundle)

    async def stored():
        return dict(await bench.store.read(lambda db: db.execute(query.order_by(sa.func.min(chunks.number))).all()))

    state = shell(f"{STATE}; git cat-file blob aside:aside | cksum; cksum big NOTES")
    aside = "git switch -c aside; head -c 300K /dev/urandom >aside; git add aside; git commit -m A; git switch -"
    agent.will(shell("head -c 9M /dev/urandom >big"), shell(aside), shell("echo 1 >NOTES; touch .x.tmp"), "Made.")
    await bench.turn()
    first = await stored()
    assert [size // 100_000 for size in first.values()] == [125, 4, 0]  # Encrypted, which adds a third.

    agent.will(shell("echo 2 >>NOTES"), shell("echo '*.tmp' >>.gitignore"), state, "Changed.", state, "Same.")
    await bench.turn()
    second = await stored()
    assert list(second)[:-1] == list(first)[:-1] and list(second.values())[-1] < 2000
    assert "x.tmp" not in await bench.store.read(session_work.diff_of, bench.id)
    await bench.turn()
    assert agent.results[-1] == agent.results[-2]
    assert " 307200\n" in agent.results[-1] and " 9437184 big\n" in agent.results[-1]

    agent.will(shell("rm big; git prune --expire=now"), "Removed.")
    await bench.turn()
    assert [size // 100_000 for size in (await stored()).values()] == [3]


async def test_a_session_with_no_work_follows_the_branch_and_one_with_work_can_merge_it(bench, agent, work):
    agent.will("Looked.", shell("cat new.txt; echo ours > ours.txt; git add -A; git commit -qm Ours"), "Worked.")
    await bench.turn()
    work.commit({"new.txt": "newer\n"})
    bench.repo.push()
    await bench.turn()
    assert agent.results[-1] == "newer"

    theirs = work.commit({".github/workflows/ci.yml": "on: push\n"}, "Theirs")
    bench.repo.push()
    agent.will(shell("git pull -q --no-rebase --no-commit origin main"), "Half merged.")
    await bench.turn()
    assert (await bench.turn(kind="pr")).notes == []
    assert fetched(bench.repo, bench.repo.pulls()[0].branch).git("rev-parse", "HEAD^2") == theirs


async def test_an_amended_commit_goes_on_top_since_nothing_is_ever_forced(bench, agent):
    agent.will(fix_app(), propose(), "Done.")
    await bench.turn()
    branch = bench.repo.pulls()[0].branch
    first = fetched(bench.repo, branch).git("rev-parse", "HEAD")
    agent.will(
        shell("git rm -q old.txt; git commit -q --amend --author='maintainer <m@example.invalid>' -m Again"), "Done."
    )
    await bench.turn()
    tree = fetched(bench.repo, branch)
    assert tree.git("log", "-1", "--format=%P %an %s") == f"{first} author Again"
    assert ((tree.path / "app.py").read_text(), (tree.path / "old.txt").exists()) == (FIXED, False)


@pytest.mark.parametrize(
    ("borrowing", "hint"),
    [
        (
            "mkdir -p /tmp/o .git/objects/info; echo /tmp/o > .git/objects/info/alternates",
            "`git repack -a -d`, then remove",
        ),
        ("git config remote.origin.promisor true", "without --filter"),
        ("git config include.path /tmp/more", "Remove the include"),
        ("echo . > .git/commondir", "Remove .git/commondir"),
        ("git config extensions.refStorage files:///tmp/r", "kept outside"),
    ],
)
async def test_a_clone_that_borrows_is_refused_with_a_hint(bench, agent, borrowing, hint):
    agent.will(fix_app(), shell(borrowing), propose(), "Done.")
    [note] = (await bench.turn()).notes
    assert hint in note
    assert hint in agent.results[1]
    assert bench.repo.pulls() == []


@pytest.mark.parametrize(
    ("spoiling", "complaint"),
    [
        (': > "$BUNDLE"', "is empty"),
        ('truncate -s -30 "$BUNDLE"', "is corrupt"),
        ('rm "$BUNDLE"; ln -s /etc/passwd "$BUNDLE"', "is empty"),
        ('head -c 200000 /dev/zero >> "$BUNDLE"', "over 2 GiB"),
    ],
)
async def test_a_bad_bundle_costs_only_the_last_step(bench, agent, monkeypatch, spoiling, complaint):
    monkeypatch.setattr(sandbox_session, "MAX_BUNDLE_BYTES", 100_000)
    git = f'#!/bin/sh\nPATH=${{PATH#*:}} git "$@" || exit\n[ "$1" != bundle ] || {{ {spoiling}; }}'
    agent.will(
        fix_app(),
        shell(f"cat > /sandbox/bin/git <<'END'\n{git}\nEND\nchmod +x /sandbox/bin/git; touch late"),
        propose(),
        "Done.",
    )
    [note] = (await bench.turn()).notes
    assert complaint in note
    assert complaint in agent.results[1]
    assert bench.repo.pulls() == []

    await bench.turn(kind="pr")
    tree = fetched(bench.repo, bench.repo.pulls()[0].branch)
    assert tree.git("diff", "--name-only", "main") == "app.py"


async def test_a_repository_within_the_checkout_is_not_saved_as_an_empty_link(bench, agent):
    nest = "git init -q lib; cd lib; echo code >lib.py; git add .; git commit -qm Library"
    agent.will(shell(nest), shell("rm -rf lib/.git"), propose(), "Done.")
    assert (await bench.turn()).notes == []
    assert "lib is a repository of its own. Remove its .git" in agent.results[0]
    assert fetched(bench.repo, bench.repo.pulls()[0].branch).git("diff", "--name-only", "main") == "lib/lib.py"


async def test_saved_work_that_cannot_be_restored_goes_on_from_its_diff(bench, agent):
    agent.will(fix_app(), "Done.", shell("git apply ~/earlier.patch; cat app.py"), "Restored.")
    await bench.turn()
    await bench.store.write(lambda db: db.execute(session_work.chunks.update().values(data=b"damaged")))
    await bench.turn()
    assert agent.results[-1] == FIXED.strip()
    assert "goes on from its saved diff" in (await bench.log(SessionNotice))[0].text


async def test_a_worker_that_was_given_up_can_save_nothing(bench):
    session = await bench.store.read(sessions.get, bench.id)
    stale, fresh = SessionStorage(bench.store, bench.vault, session), SessionStorage(bench.store, bench.vault, session)
    await stale.take()
    await fresh.take()
    with pytest.raises(TakenOver):
        await stale.save(SessionNotice("Late"))
    assert await bench.log(SessionNotice) == []


@pytest.mark.parametrize(("token", "author"), [("author", "author"), ("read-only", "nitless[bot]")])
async def test_the_pull_request_is_the_askers_own_if_they_have_signed_in(bench, agent, github, token, author):
    bench.forge_as = connect("github", github.url, github.env(token), bench.http)
    agent.will(fix_app(), propose("Ask @everyone", "See @everyone <img src=x>"), "Done.")
    await bench.turn()
    [pull] = bench.repo.pulls()
    assert pull.author == author
    assert "@everyone" not in pull.title + pull.body
    assert "<img" not in pull.body


@pytest.fixture
def sha256(monkeypatch):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")


async def test_a_repository_with_sha256_ids_gets_a_signed_pull_request(sha256, bench, agent):
    bench.signing_key = SigningKey(new_private_text())
    agent.will(fix_app(), "Fixed.")
    await bench.turn()
    assert (await bench.turn(kind="pr")).notes == []
    tree = fetched(bench.repo, bench.repo.pulls()[0].branch)
    assert (len(tree.git("rev-parse", "HEAD")), (tree.path / "app.py").read_text()) == (64, FIXED)
    assert is_signed_by(tree, bench.signing_key.public)


async def test_no_git_process_keeps_a_turn_s_deleted_files_open(bench, agent):
    agent.will(shell("echo one >a"), "Done.")
    await bench.turn()

    assert readers_in(bench.folder / "worker-1/turns") == []
