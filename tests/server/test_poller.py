"""With no webhook, the bot account's notifications are polled."""

import time

import pytest

from nitless.store import repository_ids
from tests.running_service import open_bug
from tests.sessions import ends, project, said, session_of
from tests.sites import eventually


def polled(site):
    """The role whose token can read notifications, and its login."""
    role = "bot"
    if site.kind == "github":
        role, site.hub.poll_interval = "bot-account", 1
    return role, site.api(role, "GET", "/user")["login"]


def unread(site, role, repo):
    return [each for each in site.api(role, "GET", "/notifications") if each["repository"]["full_name"] == repo.name]


@pytest.mark.needs("polling")
def test_a_mention_is_heard_once_and_not_if_it_is_old_or_out_of_scope(site, work, agent, serve):
    role, me = polled(site)
    repo, other = project(site, work), site.create_repo(work)
    old, new, outside = repo.open_issue(), repo.open_issue(), other.open_issue()
    old.comment(f"@{me} from before")
    eventually(lambda: unread(site, role, repo))
    time.sleep(1)  # A forge dates a comment to the second.
    service = serve(site, env=site.env(role), webhook_secret=None, poll_seconds=1, repositories=repo.name)
    [started] = eventually(lambda: service.logged(f"listening on {'GitHub' if site.kind == 'github' else 'Gitea'}"))
    assert (started["account"], started["trigger_users"]) == (me, "everyone with write access")
    assert "reaches all that the account can" in eventually(
        lambda: "broker" in (t := service.log_file.read_text()) and t
    )

    outside.comment(f"@{me} look")
    new.comment(f"@{me} look")
    ends(service, new)
    new.comment(f"@{me} look again")
    ends(service, new, 2)
    eventually(lambda: not unread(site, role, repo) and not unread(site, role, other))
    assert service.read(repository_ids.changed, site.url, {repo.ref: "another id"}) == [repo.ref]
    assert (len(agent.requests), session_of(service, old), session_of(service, outside)) == (2, None, None)


def test_beside_an_app_people_name_the_account_and_the_app_answers(github, work, agent, serve):
    role, me = polled(github)
    service = serve(github, env=github.app_env() | github.env(role), webhook_secret=None, poll_seconds=1)
    eventually(lambda: service.logged("listening on GitHub"))
    issue = project(github, work).open_issue()
    issue.comment(f"@{me} look")
    ends(service, issue)
    issue.comment(f"@{me} status")
    eventually(lambda: len(said(issue)) == 2)
    assert f"Each turn gets one for {issue.repo.name} (" in said(issue)[1]
    assert ends(service, open_bug(issue.repo, body=f"@{me} is this safe?")).outcome == "done"


def test_a_token_that_cannot_poll_is_reported_and_the_service_goes_on(github, serve):
    github.fail("GET", "/notifications$", 403, message="Resource not accessible by personal access token")
    service = serve(github, env=github.env("bot-account"), webhook_secret=None)
    [line] = eventually(lambda: service.logged("cannot read notifications, so not polling"))
    assert "fine-grained" in line["error"]

    service.kill()
    service.env["GITHUB_TOKEN"] = "ghp_unknown"
    service.start()
    eventually(lambda: service.logged("cannot tell whose token this is, so not polling"))
    assert service.is_up()
