"""How a session's work reaches people, and what keeps it from doing harm."""

import threading

import pytest

from nitless.core.sessions import SessionClosed, SessionNotice
from tests.fakes.model import Say, error, finding, findings
from tests.running_service import BUG, FINDS_THE_BUG, hosted, open_bug
from tests.sessions import (
    FIXED,
    at,
    decides,
    ends,
    fetched,
    fix_app,
    log_of,
    logs,
    opened,
    project,
    propose,
    said,
    shell,
)
from tests.sites import eventually

FIX = "sed -i 's|/ 0|/ 2|' app.py"


def test_the_agent_gets_one_round_to_fix_what_the_review_and_the_checks_find(github, work, agent, serve):
    service = serve(github, user_name="Team bot", user_email="bot@example.invalid")
    repo = service.watch(project(github, work, {".nitless.toml": 'checks = ["! grep -n TODO app.py"]'}))
    issue = repo.open_issue()
    agent.reviews.append(findings(finding("app.py", 3, "# TODO", title="Shares are rounded wrongly")))
    agent.will(
        fix_app(), shell("echo '# TODO' >> app.py"), propose(), "Unseen.", shell("sed -i /TODO/d app.py"), "Fixed."
    )
    issue.comment("@nitless fix this")
    ends(service, issue)

    assert "rounded wrongly" in agent.prompt
    assert "3:# TODO" in agent.prompt
    [pull], [comment] = repo.pulls(), said(issue)
    assert comment.startswith(f"Fixed.\n\nOpened {pull.url}")
    assert pull.title == "Share among nobody"
    assert all(words in pull.body for words in ("It gave an error.", "rounded wrongly", "changed the code", "passes"))
    tree = fetched(repo, pull.branch)
    assert (tree.path / "app.py").read_text() == FIXED
    assert tree.git("log", "-1", "--format=%an | %cn %ce | %G?") == "maintainer | Team bot bot@example.invalid | N"
    assert len(agent.review_requests) == 1


def test_pr_needs_no_model_and_says_when_there_is_nothing_to_propose(github, work, agent, serve, model):
    service = serve(github)
    repo = service.watch(project(github, work))
    issue = repo.open_issue()
    issue.comment("!pr")
    decides(service, issue, "no_session")
    agent.will("Looked.", fix_app(), error(402, "Insufficient credits"))
    for number, words in enumerate(("@nitless look", "!pr", "Fix it."), 1):
        issue.comment(words)
        ends(service, issue, number)
    assert "No file has changed yet." in said(issue)[-2]
    assert "Insufficient credits" in said(issue)[-1]

    model.always(error(402, "Insufficient credits"))
    issue.comment("!pr")
    ends(service, issue, 4)
    assert "The self-review failed" in repo.pulls()[0].body
    issue.comment("!pr")
    assert "has all the work already" in ends(service, issue, 5).notes[0]


def test_a_change_to_ci_waits_for_the_owners_word_on_that_very_change(github, work, agent, serve):
    service = serve(github, self_review=False)
    repo = service.watch(project(github, work))
    issue = repo.open_issue()
    write = "mkdir -p .github/workflows && echo 'run: {}' > .github/workflows/ci.yml"
    agent.will(shell(write.format("tests")), "Added.", shell(write.format("env")), "Changed.")
    for number, words in enumerate(("@nitless add CI", "!pr confirm", "Change it.", "!pr confirm", "!pr"), 1):
        issue.comment(words)
        ends(service, issue, number)
    assert "+run: tests" in said(issue)[1]
    assert "+run: env" in said(issue)[3]
    assert "the owner, maintainer, says `!pr confirm`" in said(issue)[4]

    issue.comment("!allow @author")
    issue.comment("!pr confirm", by="author")
    decides(service, issue, "command_answered", 2)
    assert repo.pulls() == []
    issue.comment("!pr confirm")
    ends(service, issue, 6)
    assert fetched(repo, repo.pulls()[0].branch).git("show", "HEAD:.github/workflows/ci.yml") == "run: env"


@pytest.mark.needs("issues")
@pytest.mark.any_forge
def test_what_a_person_pushes_meanwhile_is_never_overwritten(site, work, agent, serve):
    service = serve(site, self_review=False)
    issue, pull = opened(service, site, work, agent)

    def meanwhile(number, command, files):
        go_on, asked = threading.Event(), len(agent.requests)
        agent.will(shell(command), Say("Done.", after=go_on))
        issue.comment("Go on.")
        eventually(lambda: len(agent.requests) == asked + 2)
        theirs = fetched(issue.repo, pull.branch).commit(files, "By hand")
        issue.repo.push(pull.branch)
        go_on.set()
        ends(service, issue, number)
        return theirs

    theirs = meanwhile(2, "echo ours > ours.txt", {"theirs.txt": "theirs\n"})
    assert "merged with what someone pushed meanwhile" in said(issue)[-1]
    assert fetched(issue.repo, pull.branch).git("rev-parse", "HEAD^2") == theirs
    assert work.git("ls-files").split() == ["app.py", "ours.txt", "theirs.txt"]

    theirs = meanwhile(3, "echo second > ours.txt; git commit -qam Second", {"ours.txt": "by hand\n"})
    assert "their changes conflict with these, so nothing was pushed. The work is kept." in said(issue)[-1]
    assert fetched(issue.repo, pull.branch).git("rev-parse", "HEAD") == theirs

    agent.will(
        shell(f"git pull --no-rebase origin {pull.branch}; echo both > ours.txt; git commit -qam Join"), "Joined."
    )
    issue.comment("Bring them together.")
    ends(service, issue, 4)
    assert "CONFLICT" in agent.results[-1]
    assert fetched(issue.repo, pull.branch).git("rev-parse", "HEAD^2") == theirs
    assert (work.path / "ours.txt").read_text() == "both\n"


def test_after_a_merge_new_work_gets_a_new_branch_and_pull_request(github, work, agent, serve):
    service = serve(github, self_review=False)
    issue, first = opened(service, github, work, agent)
    first.merge()
    logs(service, issue, SessionClosed)
    agent.will(shell("echo more > NOTES"), propose("More"), "Added.")
    issue.comment("@nitless add notes")
    ends(service, issue, 2)
    [second] = issue.repo.pulls()
    assert (second.title, second.branch != first.branch) == ("More", True)


def test_fix_on_a_finding_comes_back_as_a_suggestion(github, work, agent, serve):
    service = serve(github)
    agent.reviews.append(FINDS_THE_BUG)
    pull = open_bug(service.watch(hosted(github, work)))
    service.reaches(pull, "complete")
    agent.will(shell(FIX), "It divides by two now.")
    pull.reply(pull.inline()[0], "@nitless fix")
    ends(service, pull)
    assert "It divides by two now.\n\n```suggestion\nshare = total / 2\n```" in pull.inline()[-1].body
    assert len(pull.repo.pulls()) == 1

    github.fail("POST", "/replies$", 403, message="The conversation is locked")
    agent.will(shell(FIX), "Again.")
    pull.reply(pull.inline()[0], "@nitless fix")
    ends(service, pull, 2)
    assert "share = total / 2" in log_of(service, pull, SessionNotice)[-1].text


@pytest.mark.any_forge
def test_a_larger_fix_comes_as_a_pull_request_into_their_branch(site, work, agent, serve):
    service = serve(site)
    agent.reviews.append(FINDS_THE_BUG)
    theirs = open_bug(service.watch(hosted(site, work)))
    service.reaches(theirs, "complete")
    agent.will(shell(f"{FIX}; seq 5 > test_app.py"), "Fixed, with a test.")
    theirs.reply(theirs.inline()[0], f"{at(site)} fix this, please")
    ends(service, theirs)
    ours = theirs.repo.pulls()[1]
    assert (ours.base, ours.author) == ("topic", site.bot)
    assert f"Opened {ours.url}" in theirs.inline()[-1].body
    assert BUG in fetched(theirs.repo, "topic").git("show", "HEAD:app.py")
    assert fetched(theirs.repo, ours.branch).git("diff", "--name-only", theirs.head).split() == [
        "app.py",
        "test_app.py",
    ]


@pytest.mark.parametrize("is_trusted", [False, True])
def test_a_forks_code_is_never_pushed_and_an_outsiders_is_not_run(github, work, agent, serve, is_trusted):
    service = serve(github, trust_shared_kernel=is_trusted)
    pull = open_bug(service.watch(hosted(github, work)), by="stranger")
    agent.will(shell(FIX), propose(), "Fixed.")
    pull.comment("@nitless fix the division")
    ends(service, pull)
    assert ("+share = total / 2" if is_trusted else "An outsider's code runs only in a microVM") in said(pull)[-1]
    assert len(pull.repo.pulls()) == 1


def test_work_on_a_fork_stays_unpushed_once_its_pull_request_has_closed(github, work, agent, serve):
    service = serve(github, trust_shared_kernel=True)
    pull = open_bug(service.watch(hosted(github, work)), by="stranger")
    agent.will(shell(FIX), "Fixed.")
    pull.comment("@nitless fix the division")
    ends(service, pull)
    pull.close()
    logs(service, pull, SessionClosed)
    pull.comment("!pr")
    assert "comes from a fork" in ends(service, pull, 2).notes[0]
    assert pull.repo.pulls() == []


def test_an_account_that_may_not_push_uses_its_fork_even_a_stale_one(gitea, work, agent, serve):
    service = serve(gitea, env=gitea.env("stranger"), self_review=False, allowed_users="maintainer")
    repo = service.watch(project(gitea, work))
    gitea.fork(repo, "stranger")
    for number in range(25):
        work.commit({"count": str(number)})
    repo.push()
    issue = repo.open_issue()
    agent.will(fix_app(), propose(), "Fixed.")
    issue.comment("@stranger fix this")
    assert ends(service, issue).notes == ()
    assert repo.pulls()[0].author == "stranger"


def test_a_refused_push_says_why_and_keeps_the_work(github, work, agent, serve):
    service = serve(github, self_review=False, sign_commits=True)
    repo = service.watch(project(github, work))
    issue = repo.open_issue()
    agent.will(fix_app(), propose(), "Fixed.")
    issue.comment("@nitless fix this")
    ends(service, issue)
    assert "there is no key" in said(issue)[-1]

    service.kill()
    service.start(sign_commits=False)
    github.fail("POST", "/git-receive-pack$", 403, times=3)
    issue.comment("!pr")
    ends(service, issue, 2)
    assert "The forge did not take the push" in said(issue)[-1]
    issue.comment("!pr")
    ends(service, issue, 3)
    assert repo.pulls()[0].title == "Share among nobody"


def test_the_agents_words_are_formatted_and_close_only_its_own_issue(gitea, work, agent, serve):
    service = serve(gitea, self_review=False)
    repo = service.watch(project(gitea, work))
    *others, own = (repo.open_issue() for _ in range(5))
    title, body, commit, comment = (f"This does not fix #{other.number}" for other in others)
    agent.will(fix_app(), shell(f"git commit -qam 'Closes #{own.number}' -m '{commit}'"))
    agent.will(propose(title, f"## Test\n\n**Bold** <img src=x>\n\n{body}"), "Fixed.", f"**No.** {comment}")
    own.comment(f"{at(gitea)} fix this")
    ends(service, own)
    [pull] = repo.pulls()
    pull.comment(f"{at(gitea)} is that all?")
    ends(service, own, 2)
    assert pull.body.startswith("## Test\n\n**Bold** &lt;img")
    assert said(pull)[-1].startswith("**No.**")
    assert fetched(repo, pull.branch).git("log", "-1", "--format=%s") == f"Closes #{own.number}"

    pull.merge()

    def state(issue):
        return gitea.api("maintainer", "GET", f"/repos/{repo.name}/issues/{issue.number}")["state"]

    eventually(lambda: state(own) == "closed")
    assert list(map(state, others)) == ["open"] * 4
