"""A session cannot read secret or ignored files, and its commits leave them as they are."""

import hashlib
from functools import partial

import pytest

from nitless.agent.hidden_files import check_hidden_files
from nitless.agent.state import SessionStorage
from nitless.core.sessions import ToolReturned
from nitless.git.stubs import Stubs, files_of, find_stubs
from nitless.store import sessions
from tests.agent.conftest import open_bench
from tests.sessions import FIXED, fetched, fix_app, project, propose, shell

HIDDEN = {
    ".env": "KEY=canary-1\n",
    "config/secrets.yml": "db: canary-2\n",
    "private/plan [1].txt": "canary-3\n",
}
TOKEN = "ghp_" + hashlib.sha256(b"token").hexdigest()[:36]
API = 'curl -s -H "Authorization: token $FORGE_TOKEN" "$FORGE_API_URL/repos/$GH_REPO/{}"'


@pytest.fixture
async def bench(gitea, work, agent, model, tmp_path):
    work.commit({"old.pem": "canary-0\n"})
    work.commit({"old.pem": None})
    repo = project(
        gitea,
        work,
        HIDDEN
        | {
            "ci.yml": "password: |\n  open sesame 42\n",
            "ci.py": f'TOKEN = "{TOKEN}"\n',
            ".nitless.toml": 'ignore = ["private/"]\n',
        },
    )
    async with open_bench(gitea, repo, model, tmp_path) as opened:
        yield opened


async def test_no_command_reads_them_and_git_still_works(bench, agent):
    agent.will(
        shell("grep -r canary .; cat .env; git grep canary; git cat-file --batch --batch-all-objects | grep -a canary"),
        shell("set -e; git status --short; git fetch -q origin; git log -p; git stash -q; git gc -q; echo worked"),
        shell(f"git clone -q {bench.repo.clone_url} /tmp/again; cat /tmp/again/.env"),
        shell("; ".join(API.format(path) for path in ("raw/.env", "contents/.env", "commits/main", "issues"))),
        "Looked.",
    )
    await bench.turn()
    assert "canary-" not in agent.requests[-1].text + "".join(agent.results)
    assert agent.results[1].endswith("worked") and "+def share" in agent.results[1]
    assert agent.results[2].startswith("nitless hides this file")
    assert agent.results[3].count('{"message":"nitless: That file is hidden') == 2


@pytest.fixture
async def plain_bench(gitea, work, agent, model, tmp_path):
    """Nothing is hidden at the tip of `main`, nor in its last 20 commits. Pull request 1 has a branch, `topic`."""
    old = work.commit({"old.pem": "canary-0\n"})
    work.commit({"old.pem": None})
    for _ in range(20):
        work.git("commit", "--quiet", "--allow-empty", "--message", "Later")
    repo = project(gitea, work)
    work.git("checkout", "--quiet", "-b", "topic")
    work.commit({"conf/.env": "NAME=canary-1\n", "conf/secrets.yml": "canary-2\n", "conf/new.txt": "on the topic\n"})
    repo.open_pull()
    async with open_bench(gitea, repo, model, tmp_path) as opened:
        opened.old = old
        yield opened


EVERY_OBJECT = "git cat-file --batch --batch-all-objects | grep -a canary"


async def test_a_fetch_of_any_ref_brings_code_but_no_hidden_file(plain_bench, agent, work):
    def push_meanwhile(_):
        work.commit({"late.key": "canary-3\n", "late.txt": "pushed meanwhile\n"})
        plain_bench.repo.push("filter")  # Also the name of a feature that the broker takes out of git's requests.
        return shell("git fetch -q origin filter && git show FETCH_HEAD:late.txt FETCH_HEAD:late.key")

    blob, tree = work.git("rev-parse", "topic:conf/.env", "topic:conf").split()
    clone = f"git -c protocol.version=0 clone -q --filter=blob:none -b topic {plain_bench.repo.clone_url} /tmp/again"
    agent.will(
        shell(f"git fetch -q origin {blob}; git fetch -q origin {tree}; {EVERY_OBJECT}"),
        shell("set -e; git fetch -q origin pull/1/head:pr; git checkout -q pr; git status -s; cat conf/*; ls -A conf"),
        push_meanwhile,
        shell(f"git fetch -q --unshallow --tags origin && git show {plain_bench.old}:old.pem; {EVERY_OBJECT}"),
        shell(f"{clone} 2>/dev/null; cd /tmp/again; cat conf/new.txt conf/.env; {EVERY_OBJECT}"),
        "Looked.",
    )
    await plain_bench.turn()

    assert "canary-" not in "".join(agent.results) and "could not be saved" not in "".join(agent.results)
    assert agent.results[0].count("cannot be fetched by its id") == 2
    assert agent.results[1] == "on the topic\nnew.txt"
    assert agent.results[2].startswith("pushed meanwhile\nnitless hides this file")
    assert agent.results[3].startswith("nitless hides this file")
    assert agent.results[4].startswith("on the topic\nnitless hides this file")


async def test_the_api_gives_code_and_diffs_of_any_ref_but_no_hidden_file(plain_bench, agent, work):
    head, blob = work.git("rev-parse", "topic", "topic:conf/.env").split()
    shown = ["raw/conf/new.txt?ref=topic", "pulls/1.diff", "pulls/1.patch", f"git/commits/{head}.diff"]
    hidden = ["raw/topic/conf/.env", "media/conf/.env/?ref=topic", "contents/conf/secrets.yml?ref=topic"]
    hidden += [f"raw/old.pem?ref={plain_bench.old}", f"git/blobs/{blob}", "archive/topic.tar.gz"]
    as_raw = API.format("contents/conf/new.txt?ref=topic") + " -H 'Accept: application/vnd.github.raw'"
    agent.will(*(shell("; ".join(map(API.format, paths))) for paths in (shown, hidden)), shell(as_raw), "Looked.")
    await plain_bench.turn()

    assert "canary-" not in "".join(agent.results)
    assert agent.results[0].count("on the topic") == len(shown)
    assert agent.results[1].count('{"message":"nitless: ') == len(hidden)
    assert agent.results[2] == "on the topic"


async def test_another_branch_can_be_merged_with_its_hidden_files_but_they_cannot_be_copied(plain_bench, agent):
    agent.will(
        fix_app(),
        shell("git commit -qam Fix; git fetch -q origin pull/1/head; git cherry-pick FETCH_HEAD >/dev/null"),
        shell("git reset -q --hard HEAD^; git merge -q --no-edit FETCH_HEAD"),
        "Merged.",
    )
    await plain_bench.turn()
    assert "is or copies a hidden file" in agent.results[1] and agent.results[2] == "[No output]"
    agent.will(shell(f"git status -s; ls -A conf; {EVERY_OBJECT}; :"), propose(), "Done.")

    assert (await plain_bench.turn()).notes == []

    assert agent.results[-2] == "new.txt"
    tree = fetched(plain_bench.repo, plain_bench.repo.pulls()[1].branch)
    assert [(tree.path / name).read_text() for name in ("app.py", "conf/.env")] == [FIXED, "NAME=canary-1\n"]


async def test_a_stub_is_never_saved_over_a_file_that_has_a_hidden_ones_content(bench, agent, work):
    def copy_meanwhile(_):
        work.commit({"ci.yml": HIDDEN[".env"]})
        bench.repo.push()
        return shell("git pull -q origin main; touch ci.yml")

    def follow_the_advice(seen):
        return shell(seen.tool_results[-1].split("`")[1].replace("PATH", "ci.yml") + "; git status -s")

    agent.will(shell("true"), copy_meanwhile, follow_the_advice, "Pulled.")
    await bench.turn()
    assert "now holds its stub" in agent.results[1] and agent.results[2] == "[No output]"


async def test_the_agents_commits_keep_them_even_through_a_merge_that_changes_them(bench, agent, work):
    agent.will(fix_app(), shell("echo x >> .env; echo own > old.pem; git add -A; git commit -qam Mine"), "Committed.")
    await bench.turn()
    work.commit({".env": "KEY=canary-4\n", "new.key": "canary-5\n", "new.txt": "newer\n"})
    bench.repo.push()
    agent.will(
        shell("git pull -q --no-rebase --no-edit origin main; git log -p origin/main; cat *.* .env"), propose(), "Done."
    )

    assert (await bench.turn()).notes == []

    assert "newer\nown\n" in agent.results[-2] and "canary-" not in "".join(agent.results)
    tree = fetched(bench.repo, bench.repo.pulls()[0].branch)
    assert tree.git("diff", "--name-only", "main").split() == ["app.py", "old.pem"]
    assert (tree.path / "app.py").read_text() == FIXED


async def test_a_merge_that_is_finished_in_a_later_turn_keeps_the_other_sides_changes_to_them(bench, agent, work):
    def merge_a_conflict(_):
        work.commit({".env": "KEY=canary-4\n", "config/secrets.yml": None, "new.key": "canary-5\n", "app.py": "x\n"})
        bench.repo.push()
        return shell("git commit -qam Fix; git pull -q --no-rebase origin main")

    agent.will(fix_app(), merge_a_conflict, "Which side do you want?")
    await bench.turn()
    agent.will(shell("git checkout -q HEAD app.py; git add -A; git commit -qm Merge"), propose(), "Done.")
    await bench.turn()

    assert "CONFLICT" in agent.results[1] and "canary-" not in "".join(agent.results)
    tree = fetched(bench.repo, bench.repo.pulls()[0].branch)
    assert tree.git("diff", "--name-only", "main").split() == ["app.py"]


@pytest.mark.parametrize(
    ("command", "path", "undo"),
    [
        ("git rm -q --sparse .env", ".env", "-- .env"),
        ("git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:.env),copy; git commit -qm C; "
         "git update-index --skip-worktree copy", "copy", ""),
    ],
)  # fmt: skip
async def test_work_that_removes_or_copies_one_is_not_saved_until_that_is_undone(bench, agent, command, path, undo):
    agent.will(shell(command), shell(f"git reset -q origin/main {undo}"), "Undone.")
    await bench.turn()
    assert f"{path} is or copies a hidden file" in agent.results[0]
    assert agent.results[1] == "[No output]"


async def test_a_secret_in_a_commands_output_is_masked_and_the_mask_is_never_saved_over_it(bench, agent):
    agent.will(shell("cat ci.py; tail -1 ci.yml"), shell("""echo 'TOKEN = "[secret]"' > ci.py"""), "Rewrote it.")
    progress = await bench.turn()
    storage = SessionStorage(bench.store, bench.vault, await bench.store.read(sessions.get, bench.id))
    await storage.take()
    assert agent.results[0] == 'TOKEN = "[secret]"\n  [secret]'
    assert TOKEN not in repr([storage.state, await bench.log(ToolReturned)])
    assert "in place of a real value" in agent.results[1] and not progress.has_changed


def test_a_new_empty_file_is_no_copy_of_an_empty_hidden_one(work):
    start, end = work.commit({"private/.gitkeep": ""}), work.commit({"shop/__init__.py": ""})
    repo, hidden = work.repo, frozenset({"private/.gitkeep"})

    check_hidden_files(repo, partial(files_of, repo), end, [start], hidden.__contains__)

    assert find_stubs(repo, [start], [start], hidden.__contains__) == Stubs(paths=hidden)
