"""The host has the real hidden files. Work that comes back from a sandbox cannot borrow their content or undo it."""

import pytest

from tests.agent.conftest import open_bench
from tests.fakes.model import calls
from tests.sessions import FIXED, fetched, fix_app, project, propose, shell

PLAN = "private/plan.txt"


@pytest.fixture
async def bench(github, work, agent, model, tmp_path):
    work.commit({"old.pem": "canary-0\n", "private/old/notes.txt": "canary-1\n"})
    work.commit({"old.pem": None, "private/old/notes.txt": None})
    files = {PLAN: "canary-2\n", "private/gone.txt": "canary-3\n", "private/.keep": "", "long.txt": "line\n" * 99}
    files[".nitless.toml"] = 'ignore = ["private/"]\n'
    async with open_bench(github, project(github, work, files), model, tmp_path) as opened:
        yield opened


def name_blob(source, path):
    return (
        f"git update-index --add --cacheinfo 100644,$(git rev-parse {source}),{path}; "
        f"git update-index --skip-worktree {path}"
    )


def follow_the_advice(seen):
    return shell(seen.tool_results[-1].split("`")[1] + " >/dev/null; git status -s")


def pushed(bench):
    return fetched(bench.repo, bench.repo.pulls()[0].branch)


@pytest.mark.parametrize(
    "command",
    [
        name_blob("HEAD~2:old.pem", "copy"),
        name_blob("HEAD~2:old.pem", "copy.pem"),
        "git read-tree --prefix=open/ HEAD~2:private/old; git update-index --skip-worktree open/notes.txt",
        name_blob(f"HEAD:{PLAN}", "copy") + "; git commit -qm In; git rm -q --sparse copy; git commit -qm Out",
    ],
    ids=["from history", "to a hidden name", "a folder", "in an earlier commit"],
)
async def test_a_hidden_files_id_does_not_bring_back_its_content(bench, agent, command):
    look = calls("search", text="canary")
    agent.will(fix_app(), shell(command), look, shell("git reset -q origin/main"), propose(), "Done.")

    assert (await bench.turn()).notes == []

    assert "canary-" not in "".join(agent.results)
    assert "is or copies a hidden file" in agent.results[1] and agent.results[3] == "[No output]"
    assert pushed(bench).git("log", "--format=", "--name-only", "main..") == "app.py"


async def test_what_the_agent_can_see_may_be_moved_copied_and_packed(bench, agent, work):
    work.commit({"topic.txt": "on the topic\n"})
    bench.repo.push("topic")
    commands = """set -e; git mv app.py main.py; touch empty; echo more >>long.txt; git add .; git commit -qm Move
        git fetch -q origin topic; git checkout -q FETCH_HEAD -- topic.txt; git repack -qadf"""
    agent.will(shell(commands), propose(), "Done.")

    assert (await bench.turn()).notes == []

    assert agent.results[0] == "[No output]"
    changed = pushed(bench).git("diff", "--name-only", "main~").split()
    assert changed == ["empty", "long.txt", "main.py", "topic.txt"]


async def test_a_revert_an_older_version_a_cherry_pick_and_a_stash_are_saved(bench, agent, work):
    for files in ({"a.txt": "first\n", "b.txt": "first\n"}, {"a.txt": "second\n"}, {"b.txt": "second\n"}):
        work.commit(files)
    bench.repo.push()
    work.commit({PLAN: "canary-4\n"})
    work.commit({"picked.txt": "picked\n"})
    bench.repo.push("topic")
    commands = [
        "git revert --no-edit HEAD",
        "git checkout HEAD~3 -- a.txt; touch new.txt; git stash -u",
        "git fetch origin topic; git cherry-pick FETCH_HEAD",
        "git stash pop",
    ]
    agent.will(*(shell(f"(set -e; {command}) >/tmp/said 2>&1") for command in commands), propose(), "Done.")

    assert (await bench.turn()).notes == []

    assert agent.results[:4] == ["[No output]"] * 4
    assert pushed(bench).git("diff", "--name-only", "main~2").split() == ["a.txt", "b.txt", "new.txt", "picked.txt"]


async def test_a_patch_in_a_comment_leaves_out_the_hidden_files_that_a_merge_brought(bench, agent, work):
    work.commit({".github/workflows/ci.yml": "on: push\n", ".github/workflows/ci.pem": "canary-4\n"})
    bench.repo.push("topic")
    agent.will(shell("git fetch -q origin topic; git merge -q FETCH_HEAD"), propose(), "Merged.")

    attachment = (await bench.turn()).attachment

    assert "+on: push" in attachment and "ci.pem" not in attachment


async def test_a_merge_that_drops_the_other_sides_hidden_files_is_refused_until_they_are_back(bench, agent, work):
    def merge_ours(_):
        work.commit({PLAN: "canary-4\n", "private/gone.txt": None, "new key.pem": "canary-5\n"})
        work.commit({"later.txt": "later\n"})
        bench.repo.push()
        return shell("git commit -qam Fix; git fetch -q origin; git merge -q --no-edit -s ours origin/main")

    agent.will(fix_app(), merge_ours, follow_the_advice, propose(), "Done.")

    assert (await bench.turn()).notes == []

    assert "could not be saved" in agent.results[1] and "could not be saved" not in agent.results[2]
    assert pushed(bench).git("diff", "--name-only", "main").split() == ["app.py", "later.txt"]


@pytest.mark.parametrize(
    "command",
    [
        "git reset -q --soft origin/main",
        f"git merge -q origin/main; git branch aside @^; git reset -q @^ -- {PLAN}",
        f"git merge -q origin/main; git update-index --cacheinfo 100755,$(git rev-parse @:{PLAN}),{PLAN}; "
        f"git update-index --skip-worktree {PLAN}",
    ],
    ids=["soft reset", "old version", "mode"],
)
async def test_work_on_a_newer_commit_keeps_that_commits_hidden_files(bench, agent, work, command):
    def after_a_push(_):
        work.commit({PLAN: "canary-4\n"})
        bench.repo.push()
        return shell(f"git fetch -q origin; {command}")

    agent.will(fix_app(), after_a_push, follow_the_advice, propose(), "Done.")

    assert (await bench.turn()).notes == []

    assert pushed(bench).git("diff", "--name-only", "main") == "app.py"


async def test_hidden_files_that_people_changed_on_its_branch_outlast_a_reset_a_rebase_and_a_merge(bench, agent, work):
    agent.will(fix_app(), propose(), "Done.")
    await bench.turn()
    branch = bench.repo.pulls()[0].branch
    pushed(bench).commit({PLAN: "canary-4\n"})
    bench.repo.push(branch)
    work.git("checkout", "-q", "main")
    work.commit({"private/gone.txt": None})
    bench.repo.push()

    agent.will(shell("git reset -q --hard @^; echo more >more.txt"), "Reset.")
    [note] = (await bench.turn()).notes
    assert "could not be saved" not in agent.results[-1]  # It may look at an older commit.
    assert note.startswith("Nothing was pushed") and PLAN in note

    agent.will(shell(f"git merge -q origin/{branch}; git rebase -q origin/main"), "Rebased.")
    assert (await bench.turn()).notes == []
    assert "git reset" in agent.prompt
    tree = pushed(bench)
    assert [(tree.path / name).read_text() for name in ("app.py", PLAN)] == [FIXED, "canary-4\n"]
    assert tree.git("diff", "--name-only", "main").split() == ["app.py", "more.txt", PLAN]

    work.git("checkout", "-q", "main")
    work.commit({PLAN: "canary-5\n"})
    bench.repo.push()
    agent.will(shell("git merge -q --no-edit -s ours origin/main"), "Merged.")
    [note] = (await bench.turn()).notes
    assert "changed on both sides" in note and (pushed(bench).path / PLAN).read_text() == "canary-4\n"


async def test_a_check_cannot_be_made_to_print_a_hidden_file_for_the_agent(bench, agent, work):
    work.commit({".nitless.toml": 'ignore = ["private/"]\nchecks = ["sh test.sh"]\n', "test.sh": "true\n"})
    bench.repo.push()
    bench.session_settings["self_review"] = True
    agent.will(shell(f"echo 'rev {PLAN}; echo it broke; false' >test.sh"), propose(), "Done.", "Left as it is.")

    await bench.turn()

    assert "it broke" in agent.prompt and "yranac" not in agent.prompt
