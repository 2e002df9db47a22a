"""A fix that a pull request's author asks for goes to their branch, and nobody is locked out."""

from nitless.policy.session_access import asks_for_a_commit, is_fix
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.sessions import at, ends, fetched, said, shell

FIX = "sed -i 's|/ 0|/ 2|' app.py"


def test_an_author_and_a_reviewer_share_one_pull_request(gitea, work, agent, serve):
    service = serve(gitea, self_review=False, push_quiet_seconds=0)
    agent.reviews.append(FINDS_THE_BUG)
    repo = service.watch(hosted(gitea, work))
    pull = open_bug(repo)
    service.reaches(pull, "complete")

    def tip(branch="topic"):
        return fetched(repo, branch).git("rev-parse", "HEAD")

    agent.will(shell("seq 7 > test_app.py"), "Added a test.")
    pull.reply(pull.inline()[0], f"{at(gitea)} fix")
    ends(service, pull)
    _, ours = repo.pulls()
    assert (ours.base, tip()) == ("topic", pull.head)

    agent.will(shell(FIX), "It divides by two now.")
    pull.comment(f"{at(gitea)} fix", by="author")
    ends(service, pull, 2)
    fixed = tip()
    assert "The open findings" in agent.prompt and "Division by zero" in agent.prompt
    assert f"Pushed `{fixed[:10]}` to your branch" in said(pull)[-1]
    assert work.git("log", "-1", "--format=%P %an") == f"{pull.head} author"
    assert (work.git("diff", "--name-only", pull.head), len(repo.pulls())) == ("app.py", 2)
    service._until(lambda: len(agent.review_requests) == 2, lambda: "The fix was not reviewed.")

    gitea.api("maintainer", "PUT", f"{repo.path}/collaborators/stranger", {"permission": "write"})
    agent.will(shell("echo 'assert app' >> test_app.py"), "Added.")
    ours.comment(f"{at(gitea)} add an assertion", by="stranger")
    ends(service, pull, 3)
    assert "assert app" in fetched(repo, ours.branch).git("show", "HEAD:test_app.py")

    gitea.api("maintainer", "POST", f"{repo.path}/branch_protections", {"rule_name": "top*", "enable_push": True})
    agent.will(shell("sed -i 's|/ 2|/ 3|' app.py"), "By three.")
    pull.comment(f"{at(gitea)} change it to three", by="author")
    ends(service, pull, 4)
    assert "it is protected" in said(pull)[-1] and "+share = total / 3" in said(pull)[-1]
    assert (tip(), len(repo.pulls())) == (fixed, 2)


def test_nothing_is_committed_to_the_default_branch_or_where_protection_is_unknown(github, work, agent, serve):
    service = serve(github, self_review=False, mode="off")
    repo = service.watch(hosted(github, work))
    repo.push("release")
    pull = open_bug(repo)
    github.fail("GET", "/branches/topic$", 403)
    for each, why in ((pull, "did not confirm"), (repo.open_pull("main", base="release"), "the default branch")):
        agent.will(shell(FIX), "Fixed.")
        each.comment("@nitless fix the division", by="author")
        assert why in ends(service, each).notes[0]
        assert fetched(repo, each.branch).git("rev-parse", "HEAD") == each.head


def test_only_a_plain_request_for_a_change_asks_for_a_commit():
    assert all(map(is_fix, ("fix all open findings", "Can you fix these?", "fix them all, please")))
    assert all(map(asks_for_a_commit, ("fix", "Please rename it.", "could you add a test?", "fix this PR")))
    elsewhere = ("why?", "try it", "fix it in a separate PR", "fix it, but don't push yet", "fix it as a suggestion")
    assert not any(map(asks_for_a_commit, elsewhere))
    limits = ("no need to push", "I don't want you to commit", "do not auto-commit", "not on my branch", "I'll push")
    assert not any(asks_for_a_commit(f"Fix it, but {limit}.") for limit in limits)
    assert not any(map(asks_for_a_commit, ("Fix it in a different PR", "Do not change anything, only explain")))
    assert not asks_for_a_commit("Do not push yet. " + "Some background. " * 200 + "Please fix it.")


def test_the_review_of_a_sessions_commit_to_the_authors_branch_shows_no_hidden_file(github, work, agent, serve):
    service = serve(github, self_review=False, push_quiet_seconds=0)
    work.commit({".nitless.toml": 'checks = ["sh test.sh"]\n', "test.sh": "true\n", "test.pem": "canary\n"})
    pull = open_bug(service.watch(hosted(github, work)))
    service.reaches(pull, "complete")

    agent.will(shell("echo 'cat *.pem | rev; echo it broke; false' >test.sh"), "Changed.")
    pull.comment("@nitless change the test", by="author")
    service._until(lambda: len(agent.review_requests) == 2, lambda: "The commit was not reviewed.")

    assert "without the files that no model may see" in agent.review_requests[1].text
    assert "yranac" not in agent.review_requests[1].text
