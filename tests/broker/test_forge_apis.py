"""What a sandbox reads of GitLab and both Bitbuckets."""

import os

import pytest

from nitless.broker.forge_apis import APIS
from nitless.broker.hidden_content import HiddenFiles
from nitless.broker.server import Broker
from nitless.config.settings import Settings
from nitless.core.ignore import withheld
from nitless.core.pulls import ApiAccess, RepoRef
from nitless.forges.connect import connect
from nitless.sandbox.bubblewrap import Bubblewrap
from tests.broker.routes import new_route
from tests.broker.test_forge_route import json_reply
from tests.broker.test_hosts import send
from tests.fakes.threaded.state import Note
from tests.sandboxes import Listener
from tests.server.test_faults import trickling_server

CONVERSATIONS = {
    "gitlab": "merge_requests/NUMBER/discussions",
    "bitbucket_cloud": "pullrequests/NUMBER/comments",
    "bitbucket_datacenter": "pull-requests/NUMBER/activities",
}


def open_pull(site, work):
    work.commit({"a.txt": "the code\n"})
    repo = site.create_repo(work)
    work.commit({"a.txt": "new code\n"})
    return repo.open_pull()


async def route_for(site, repo, http):
    forge = connect(site.kind, site.url, site.env(), http)
    access, remote = await forge.api_access(repo.ref), await forge.remote(repo.ref)

    async def authorize(use):
        return access.authorization if use == "api" else remote.authorization

    return new_route(repo.ref, access, authorize, http, clone_url=remote.url)


def route_to(url, dialect, http, hidden=None):
    async def authorize(use):
        return "Bearer canary-forge-token"

    return new_route(RepoRef(url, "acme/app"), ApiAccess(url, None, None, dialect), authorize, http, hidden)


@pytest.mark.parametrize("dialect", CONVERSATIONS)
async def test_a_sandbox_reads_the_conversation_but_no_draft_and_writes_nothing(
    request, dialect, work, http, bubblewrap
):
    site = request.getfixturevalue(dialect)
    pr = open_pull(site, work)
    pr.comment("A remark")
    pr.comment("canary draft", by="bot", pending=True)
    path = CONVERSATIONS[dialect].replace("NUMBER", str(pr.number))
    curl = f'curl -sf -H "Authorization: token $FORGE_TOKEN" $FORGE_API_URL/repos/$GH_REPO/{path}'
    clone = f"git clone -q {(await connect(site.kind, site.url, site.env(), http).remote(pr.ref.repo)).url} ."
    make_stubs_folder = "mkdir -p $GIT_ALTERNATE_OBJECT_DIRECTORIES"
    broker = Broker(forge=await route_for(site, pr.repo, http))
    async with broker, Bubblewrap(Settings(), os.environ, broker) as sandbox:
        read, head, write, code = [
            await sandbox.run(command, seconds=60)
            for command in (curl, f"{curl} -I", f"{curl} -d body=hi", f"{make_stubs_folder}; {clone} && cat a.txt")
        ]

    assert CONVERSATIONS[dialect] in APIS[dialect].guide
    assert ("A remark" in read.output, "canary" in read.output) == (True, False)
    assert (head.ok, write.ok, len(pr.comments()), code.output) == (True, False, 1, "the code\n")


async def test_what_only_members_of_a_gitlab_project_may_see_stays_out(gitlab, work, http, serve):
    pr = open_pull(gitlab, work)
    public, secret = pr.repo.open_issue("A crash"), pr.repo.open_issue("canary title")
    secret.stored.confidential = True
    secret.comment("canary note")
    for topic in (pr, public):
        topic.comment("A remark")
        topic.comment("canary internal", internal=True)
        topic.stored.notes.append(Note("author", "mentioned in issue canary/project#1", system=True))
    client = await serve(Broker(forge=await route_for(gitlab, pr.repo, http)))
    paths = ["issues", "issues/1/notes", "merge_requests/1/discussions", "issues/2", "issues/2/notes", "issues/9"]

    answers = [await client.get(f"/forge/api/repos/{pr.repo.name}/{path}") for path in paths]

    assert [answer.status_code for answer in answers] == [200, 200, 200, 403, 403, 404]
    assert ["A crash" in answers[0].text, *("A remark" in each.text for each in answers[1:3])] == [True] * 3
    assert "canary" not in "".join(answer.text for answer in answers)


@pytest.mark.parametrize(
    ("dialect", "call"),
    [
        *(("gitlab", f"GET {path}") for path in ("", "/variables", "/hooks", "/triggers", "/pipelines/1/variables")),
        *(("gitlab", f"GET {path}") for path in ("/issues/1/links", "/merge_requests/1/draft_notes", "%2Fsub/issues")),
        *(("gitlab", f"GET /issues?{name}=x") for name in ("[sudo]", "private_token", "job_token", "search", "id")),
        ("gitlab", "POST /merge_requests/1/approve"),
        ("bitbucket_cloud", "GET /pipelines_config/variables"),
        ("bitbucket_cloud", "GET /pullrequests?fields=%2Bvalues.source.repository.*"),
        ("bitbucket_cloud", "POST /pullrequests/1/merge"),
        ("bitbucket_datacenter", "GET /webhooks"),
        ("bitbucket_datacenter", "GET /pull-requests/1/review"),
        ("bitbucket_datacenter", "GET /pull-requests?direction=OUTGOING"),
        ("bitbucket_datacenter", "GET /pull-requests/1/..;/..;/webhooks"),
    ],
)
async def test_these_never_reach_the_forge(serve, http, dialect, call):
    method, path = call.split(" ")
    async with Listener() as forge:
        broker = Broker(forge=route_to(forge.url, dialect, http))
        head = f"Host: a\r\nAuthorization: token {broker.token}\r\nConnection: close"
        answer = await send(await serve(broker), f"{method} /forge/api/repos/acme/app{path} HTTP/1.1\r\n{head}\r\n\r\n")

    assert (answer[:12], forge.heard) == ("HTTP/1.1 403", [])


async def test_an_answer_that_trickles_in_is_given_up(serve, http, monkeypatch):
    monkeypatch.setattr("nitless.broker.server.FORGE_SECONDS", 0.3)
    with trickling_server() as (url, _):
        client = await serve(Broker(forge=route_to(url, "gitlab", http)))
        answer = await client.get("/forge/api/repos/acme/app/merge_requests/1/notes")

    assert (answer.status_code, "TimeoutError" in answer.text) == (502, True)


async def test_part_of_an_answer_cannot_be_asked_for_to_get_past_the_check(serve, http):
    async with Listener(json_reply('"internal": true, "body": "canary', 206)) as forge:
        client = await serve(Broker(forge=route_to(forge.url, "gitlab", http)))
        answer = await client.get("/forge/api/repos/acme/app/merge_requests/1/notes", headers={"Range": "bytes=1-"})

    assert (answer.status_code, "canary" in answer.text, "range" in forge.heard[0].lower()) == (502, False, False)


@pytest.mark.parametrize(
    ("dialect", "path", "job"),
    [
        ("github", "actions/jobs/7/logs", '{"head_sha": "ID"}'),
        ("gitlab", "jobs/7/trace", '{"commit": {"id": "ID"}}'),
        ("bitbucket_cloud", "pipelines/7/steps/%7B0a1b%7D/log", '{"target": {"commit": {"hash": "ID"}}}'),
    ],
)
async def test_a_log_is_fetched_without_the_token_and_lacks_the_hidden_lines_of_its_own_commit(
    serve, http, work, dialect, path, job
):
    ours, theirs = work.commit(), work.commit({"private/a.csv": "Ann,Leeds\n"})
    hidden = HiddenFiles(work.repo, [ours], withheld(["private/"]), lambda commit: commit == theirs)
    async with Listener(json_reply("Ann,Leeds\n1 test failed")) as storage, Listener() as forge:
        forge.reply = json_reply("", 302, f"Location: {storage.url}/log?signature=a")
        client = await serve(Broker(forge=route_to(forge.url, dialect, http, hidden)))
        answers = []
        for about_job in ("{}", job.replace("ID", "0" * 40), job.replace("ID", theirs)):
            forge.heard.clear()
            forge.first_reply = json_reply(about_job)
            answers.append(await client.get(f"/forge/api/repos/acme/app/{path}"))

    assert [answer.status_code for answer in answers] == [502, 403, 200]
    assert answers[2].text == "[withheld]\n1 test failed"
    assert ("canary" in forge.heard[1], "canary" in storage.heard[0]) == (True, False)
