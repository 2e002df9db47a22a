"""What is particular to GitLab."""

from importlib.resources import files

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from nitless.core import events
from nitless.core.pulls import Anchor, CheckOutcome, DraftComment, DraftReview
from nitless.forges.connect import connect
from nitless.forges.gitlab.hooks import hooks
from nitless.forges.gitlab.quick_actions import escape_quick_actions
from nitless.publish.sanitise import exact_block
from tests.fakes.gitlab.quick_actions import run_commands
from tests.fakes.model import error, findings
from tests.fakes.threaded.state import Note
from tests.forges.test_contract import on_line
from tests.pull_stories import DIVISION, counts, open_pull, push, thread
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.sites import eventually

HOSTILE = "ok\n/merge\n\r/approve\n````\n```\n/close\n````\n<details>\n/Assign @maintainer\nSee /merge above."
PIECES = ["/merge", "/APPROVE now", "/* c */", "/usr/bin", "\n", "\n", "\r", " ", "\t", "```", "````", "~~~", "`", "x"]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@pytest.fixture
def site(gitlab):
    return gitlab


def parsed(site, secret="secret"):
    return hooks(site.url).parse(*site.events[-1].signed(secret)).event


async def test_nothing_that_we_post_runs_a_quick_action(forge, pr, work):
    issue, pull = pr.repo.open_issue(), await forge.pull(pr.ref)
    comment = await forge.post_comment(pr.ref, HOSTILE)
    await forge.edit_comment(pr.ref, comment, HOSTILE)
    await forge.post_review(pull, DraftReview(pr.head, "request_changes", HOSTILE, (on_line(5, HOSTILE),)))
    await forge.reply(pr.ref, (await forge.inline_comments(pr.ref))[0][1].first_comment_id, "\n /merge")
    await forge.post_on(events.Topic(repo=pr.ref.repo, number=issue.number, is_pull=False), "/close")
    pr.repo.push("other")
    await forge.open_pull(pr.ref.repo, pr.ref.repo, branch="other", base="main", title="Other", body=HOSTILE)

    assert run_commands(HOSTILE)[1] == ["merge", "approve", "close", "assign"]
    assert [topic.stored.commands for topic in (issue, *pr.repo.pulls())] == [[], [], []]
    assert len(pr.inline()) == 2
    assert pr.comments()[0].body.endswith("See /merge above.")


@given(texts)
def test_no_line_of_any_text_starts_with_a_command(text):
    assert not any(run_commands(line)[1] for line in escape_quick_actions(text).split("\n") if line.startswith("/"))
    assert run_commands(escape_quick_actions(text))[1] == []


@given(texts.map(lambda text: text.replace("\r", "")))
def test_a_suggestion_is_applied_exactly_whatever_it_holds(code):
    blocks = MarkdownIt("commonmark").parse(
        escape_quick_actions(f"Fix:\n\n{exact_block(code, 'suggestion:-0+0')}\n\nDone")
    )

    assert [block.content for block in blocks if block.type == "fence"] == [f"{code}\n"]


async def test_a_comment_on_a_renamed_file_lands_on_the_version_that_was_reviewed(site, forge, work):
    text = "".join(f"line {number}\n" for number in range(20))
    work.commit({"old.py": text})
    repo = site.create_repo(work)
    reviewed = work.commit({"old.py": None, "new.py": f"added\n{text}"})
    pr = repo.open_pull()
    work.commit({"new.py": "rewritten\n"})
    pr.push()
    comments = [DraftComment(Anchor("new.py", "old.py", old, new), f"On {new}") for old, new in ((None, 1), (1, 2))]

    await forge.post_review(await forge.pull(pr.ref), DraftReview(reviewed, "comment", "<!-- -->", tuple(comments)))

    assert [(n.place.old, n.place.new, n.place.head) for n in pr.stored.notes] == [
        (None, 1, reviewed),
        (1, 2, reviewed),
    ]
    assert sum(call.endswith("/bulk_publish") for call in site.calls) == 1
    assert [place.line for _, place in await forge.inline_comments(pr.ref)] == [None, None]


async def test_a_thread_that_a_push_resolved_dismisses_nothing(site, work, model, post):
    pr = open_pull(site, work)
    pr.repo.stored.resolves_outdated = True
    model.will(findings(DIVISION))
    await post(pr)
    first = pr.stored.note(thread(pr, DIVISION).id)
    pr.stored.notes.append(Note("author", "changed this line in version 2 of the diff", parent=first, system=True))
    pr.resolve(first, by="author")

    await post(pr)

    assert counts(pr) == (1, 0, 0)


async def test_a_status_closes_in_the_pipeline_where_it_opened(forge, pr):
    await forge.pull(pr.ref)
    check = await forge.open_check(pr.ref.repo, pr.head)
    pr.repo.stored.pipelines.append({"id": 1, "sha": pr.head, "ref": "refs/merge-requests/1/head"})

    await forge.close_check(pr.ref.repo, check, CheckOutcome("success", "Done"))

    assert [status["state"] for status in pr.repo.stored.statuses] == ["success"]


async def test_a_status_that_a_crash_left_pending_is_closed_even_on_an_old_server(site, forge, pr):
    site.server.status_states = ("pending", "running", "success", "failed", "canceled")
    await forge.open_check(pr.ref.repo, pr.head)

    await forge.close_check(
        pr.ref.repo, await forge.open_check(pr.ref.repo, pr.head), CheckOutcome("neutral", "Partial")
    )

    assert [(each["state"], each["description"]) for each in pr.repo.stored.statuses] == [("canceled", "Partial")]


async def test_a_job_that_is_killed_leaves_no_pending_status_in_its_own_pipeline(site, pr, http):
    pr.repo.stored.pipelines.append({"id": 1, "sha": pr.head, "ref": "refs/merge-requests/1/head"})
    forge = connect("gitlab", site.url, site.env() | {"CI_PIPELINE_ID": "1"}, http)
    await forge.pull(pr.ref)

    check = await forge.open_check(pr.ref.repo, pr.head)
    assert pr.checks() == []
    await forge.close_check(pr.ref.repo, check, CheckOutcome("success", "Done"))
    assert [(each["state"], each["pipeline_id"]) for each in pr.repo.stored.statuses] == [("success", 1)]


async def test_a_merged_results_pipeline_gets_the_status_and_no_other_hides_it(forge, pr):
    repo = pr.repo.stored
    merged = repo.git("commit-tree", "-p", "main", "-p", pr.head, "-m", "Merge", f"{pr.head}^{{tree}}")
    repo.pipelines.append({"id": 1, "sha": merged, "ref": "refs/merge-requests/1/merge"})
    await forge.pull(pr.ref)

    await forge.close_check(pr.ref.repo, await forge.open_check(pr.ref.repo, pr.head), CheckOutcome("failure", "Bug"))

    assert [(each["state"], each["pipeline_id"]) for each in repo.statuses] == [("failed", 1)]
    assert len(repo.pipelines) == 1


def test_the_service_repeats_a_failed_check_in_a_new_pipeline(site, work, agent, serve):
    service = serve(site, fail_on="low", verify=False)
    agent.reviews.append(FINDS_THE_BUG)
    pull = open_bug(service.watch(hosted(site, work)))
    service.reaches(pull, "complete")
    stored = pull.repo.stored

    def run_pipeline(number, ref):
        stored.pipelines.append(pipeline := {"id": number, "sha": pull.head, "ref": ref})
        for _ in range(2):
            site.server.announce(pull.stored, "author", "running", pipeline=pipeline)
        eventually(lambda: (number, "failed") in [(each["pipeline_id"], each["state"]) for each in stored.statuses])

    run_pipeline(1, f"refs/merge-requests/{pull.number}/head")
    agent.reviews += [error(400)] * 3
    pull.comment("/nitless:review full")
    service.reaches(pull, "complete", "failed")
    run_pipeline(2, "topic")
    assert [each["pipeline_id"] for each in stored.statuses].count(1) == 2, "one for each review"


def test_a_new_pipeline_keeps_the_acceptance_of_a_review_that_failed(site, work, agent, serve):
    service = serve(site, fail_on="low")
    agent.reviews += [error(400)] * 3
    pull = open_bug(service.watch(hosted(site, work)))
    service.reaches(pull, "failed")
    stored = pull.repo.stored
    pull.comment(f"/nitless:accept {pull.head}")
    eventually(lambda: stored.statuses[-1]["state"] == "success")

    stored.pipelines.append(pipeline := {"id": 9, "sha": pull.head, "ref": "topic"})
    site.server.announce(pull.stored, "author", "running", pipeline=pipeline)

    eventually(lambda: stored.statuses[-1]["pipeline_id"] == 9 and stored.statuses[-1]["state"] != "pending")
    assert stored.statuses[-1]["state"] == "success"


def test_pipelines_wait_for_a_review_that_has_not_begun_until_it_is_cancelled(site, work, agent, serve):
    service = serve(site, fail_on="low", push_quiet_seconds=3600)
    pull = open_bug(service.watch(hosted(site, work)))
    service.reaches(pull, "complete")
    stored = pull.repo.stored

    def newest():
        return stored.statuses[-1]["sha"], stored.statuses[-1]["pipeline_id"], stored.statuses[-1]["state"]

    push(pull, {"more.py": "value = 1\n"})
    service.reaches(pull, "complete", "queued")
    assert [check.state for check in pull.checks()] == ["pending"]

    stored.pipelines.append(pipeline := {"id": 9, "sha": pull.head, "ref": "topic"})
    site.server.announce(pull.stored, "author", "running", pipeline=pipeline)
    eventually(lambda: newest() == (pull.head, 9, "pending"))

    pull.close()
    service.reaches(pull, "complete", "cancelled")
    assert newest() == (pull.head, 9, "failed")


def test_a_merge_request_that_gets_no_review_fails_each_pipeline(site, work, agent, serve):
    service = serve(site, fail_on="low", mode="on_request")
    pull = open_bug(service.watch(hosted(site, work)))
    stored = pull.repo.stored
    eventually(lambda: [check.state for check in pull.checks()] == ["failure"])

    stored.pipelines.append(pipeline := {"id": 9, "sha": pull.head, "ref": "topic"})
    site.server.announce(pull.stored, "author", "running", pipeline=pipeline)

    eventually(lambda: (stored.statuses[-1]["pipeline_id"], stored.statuses[-1]["state"]) == (9, "failed"))
    assert service.reviews(pull) == []


async def test_an_approval_that_gitlab_refuses_posts_as_a_comment(site, forge_on, pr):
    forge = forge_on(site, "stranger")

    posted = await forge.post_review(await forge.pull(pr.ref), DraftReview(pr.head, "approve", "Fine"))

    assert (posted.verdict, pr.verdicts()) == ("comment", {})


async def test_internal_notes_are_neither_read_nor_heard(site, forge, pr):
    pr.comment("@bot the password is canary", internal=True)

    assert await forge.comments(pr.ref) == []
    assert isinstance(parsed(site), events.UnhandledEvent)


def test_a_secret_token_verifies_only_itself(site, pr):
    verify, (headers, body) = hooks(site.url).verify, site.events[-1].signed("plain secret")

    assert verify(headers, body, "plain secret")
    assert [verify(headers, body, other) for other in ("plain", "", "whsec_Y2FuYXJ5")] == [False] * 3
    assert not verify({}, body, "")
    assert not verify(*site.events[-1].signed("whsec_"), "whsec_")


def test_a_failed_job_is_an_event_and_a_pipeline_that_only_we_failed_is_not(site, pr):
    pr.fail_ci("tests")
    failed = parsed(site)
    assert (failed.name, failed.commit, failed.branch, failed.pulls) == ("tests", pr.head, "topic", (pr.number,))

    site.events[-1].payload["builds"][0]["status"] = "success"
    assert isinstance(parsed(site), events.UnhandledEvent)


def test_a_review_that_is_asked_for_again_is_an_event(site, pr):
    pr.request_review("bot")
    before, after = [{"username": "bot", "state": "reviewed"}], [{"username": "bot", "re_requested": True}]
    for change in ({"previous": before, "current": after}, [before, after]):
        site.events[-1].payload["changes"] = {"reviewers": change}
        assert parsed(site).reviewer.login == "bot"


async def test_a_status_waits_for_another_that_is_being_set(site, forge, pr):
    check = await forge.open_check(pr.ref.repo, pr.head)
    site.fail("POST", "/statuses/", 409, message="Another update to this commit status is in progress")

    await forge.close_check(pr.ref.repo, check, CheckOutcome("success", "Done"))

    assert [status["state"] for status in pr.repo.stored.statuses] == ["success"]


async def test_our_status_does_not_replace_the_ci_job_that_sets_it(forge, pr):
    recipe = yaml.safe_load(files("nitless.cli").joinpath("recipes/gitlab.yml").read_text())
    jobs = [{"name": name, "retried": False} for name in recipe]
    pr.repo.stored.pipelines.append({"id": 1, "sha": pr.head, "ref": "refs/merge-requests/1/head", "jobs": jobs})
    await forge.pull(pr.ref)

    await forge.close_check(pr.ref.repo, await forge.open_check(pr.ref.repo, pr.head), CheckOutcome("success", "Done"))

    assert ([job["retried"] for job in jobs], len(pr.checks())) == ([False], 1)


def test_the_description_of_an_issue_that_someone_moved_is_not_theirs(site, pr):
    issue = pr.repo.open_issue(body="@bot fix it", by="stranger")
    assert parsed(site).body == "@bot fix it"

    site.server.announce(issue.stored, "maintainer", "opened")

    assert (parsed(site).kind, parsed(site).body) == ("issue_opened", "")


def test_every_change_in_one_webhook_is_heard(site, pr):
    def heard():
        parts = hooks(site.url).parse(*site.events[-1].signed("secret")).parts()
        assert len({part.id for part in parts}) == len(parts)
        return [part.event for part in parts]

    pr.update(reviewers=["maintainer", "bot"], labels=["review"])
    first, second, labelled = heard()
    assert (first.reviewer.login, second.reviewer.login, labelled.added) == ("maintainer", "bot", ("review",))

    issue = pr.repo.open_issue()
    issue.stored.assignees.append("bot")
    site.server.announce(issue.stored, "author", "opened")
    opened, assigned = heard()
    assert (opened.kind, [user.login for user in assigned.assignees]) == ("issue_opened", ["bot"])


async def test_a_comment_has_one_address_however_it_reaches_us(site, forge, pr):
    pr.repo.open_issue().comment("Please look")
    event = parsed(site)

    assert await forge.topic_comments(event.topic) == [event.comment]
