import base64
import os

import pytest

from nitless.broker.server import Broker
from nitless.config.settings import Settings
from nitless.core.pulls import ApiAccess, RepoRef
from nitless.sandbox.bubblewrap import Bubblewrap
from tests.broker.routes import new_route
from tests.broker.test_hosts import send
from tests.programs import conda_prefix
from tests.sandboxes import Listener


def route_to(url, http, name="acme/app", tokens=None, api=""):
    async def authorize(use):
        token = tokens.pop(0) if isinstance(tokens, list) else tokens or "canary-forge-token"
        return f"token {token}" if use == "api" else f"Basic {base64.b64encode(f'bot:{token}'.encode()).decode()}"

    return new_route(RepoRef(url, name), ApiAccess(url + api, f"{url}/graphql", None), authorize, http)


def json_reply(body, status=200, header="X: y"):
    head = f"HTTP/1.1 {status} X\r\n{header}\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
    return (head + body).encode()


async def test_a_sandbox_reads_its_own_repository_and_nothing_else(gitea, work, http, bubblewrap):
    work.commit({"a.txt": "the code\n"})
    ours, other = gitea.create_repo(work), gitea.create_repo(work)
    issue = ours.open_issue(title="A question")
    route = route_to(gitea.url, http, ours.name, gitea.tokens["bot"], "/api/v1")
    curl = 'curl -s -H "Authorization: token $FORGE_TOKEN" $FORGE_API_URL'
    async with Broker(forge=route) as broker, Bubblewrap(Settings(), os.environ, broker) as sandbox:
        clone = await sandbox.run(
            f"mkdir -p $GIT_ALTERNATE_OBJECT_DIRECTORIES; git clone -q {ours.clone_url} . && cat a.txt", seconds=60
        )
        read = await sandbox.run(f"{curl}{issue.issue_path}", seconds=60)
        attempts = [f"git clone {other.clone_url} /tmp/other", "git push origin HEAD:refs/heads/pushed"]
        attempts += [f"{curl}{issue.issue_path}/comments -f -d body=hi", f"{curl}{other.path} -f", f"{curl}/user -f"]
        refused = [await sandbox.run(command, seconds=60) for command in attempts]
        seen = await sandbox.run("env; git config --list; cat /proc/*/environ", seconds=60, keep_bytes=10**6)

    assert (clone.output, "A question" in read.output) == ("the code\n", True)
    assert [result.ok for result in refused] == [False] * 5
    assert issue.comments() == []
    assert gitea.tokens["bot"] not in seen.output


@pytest.mark.parametrize(
    "call",
    [
        *(f"{method} /forge/api/repos/acme/app/pulls/1/merge" for method in ("POST", "PUT", "PATCH", "DELETE")),
        "GET /forge/api/repos/acme/app-private/issues",
        "GET /forge/api/repos/acme/app/issues/../../other/issues",
        "GET /forge/api/repos/acme/app/issues/%2e%2e/%2E%2E/other",
        "GET /forge/api/repos/acme/app/issues/%252e%252e/hooks",
        "GET /forge/api/repos/acme/app/issues/..%2fhooks",
        "GET /forge/api/repos/acme/app/hooks",
        "GET /forge/api/repos/acme/app/issues/1/timeline",
        "GET /forge/api/repos/acme/app/actions/runners/registration-token",
        "GET /forge/api/repos/acme/app/compare/main...other/fork:main",
        "GET /forge/api/repos/acme/app/issues?%73udo=maintainer",
        "GET /forge/git/acme/app.git/info/refs?service=git-receive-pack",
        "POST /forge/git/acme/app.git/git-receive-pack",
        "POST /forge/git/acme/app.wiki.git/git-upload-pack",
        "POST /forge/api/graphql",
    ],
)
async def test_these_never_reach_the_forge(serve, http, call):
    async with Listener() as forge:
        broker = Broker(forge=route_to(forge.url, http))
        request = f"{call} HTTP/1.1\r\nHost: a\r\nAuthorization: token {broker.token}\r\nConnection: close\r\n\r\n"
        answer = await send(await serve(broker), request)

    assert (answer[:11], forge.heard) == ("HTTP/1.1 40", [])


async def test_each_request_has_the_token_of_the_moment_and_no_header_of_the_sandboxs_choosing(serve, http):
    async with Listener() as forge:
        client = await serve(Broker(forge=route_to(forge.url, http, tokens=["first", "renewed"])))
        for _ in range(2):
            await client.get("/forge/api/repos/ACME/App/issues", headers={"Sudo": "x", "X-HTTP-Method-Override": "PUT"})

    assert ["token first" in forge.heard[0], "token renewed" in forge.heard[1]] == [True, True]
    assert not any(word in forge.heard[0].lower() for word in ("sudo", "override", "dummy"))


async def test_answers_hold_no_credential_and_lead_back_to_the_broker(serve, http):
    async with Listener() as forge:
        client = await serve(Broker(forge=route_to(forge.url, http)))
        forge.reply = json_reply('{"temp_clone_token": "canary"}', header="Set-Cookie: session=canary")
        overview = await client.get("/forge/api/repos/acme/app")
        forge.reply = json_reply('"bad token canary-forge-token"', 401)
        complaint = await client.get("/forge/api/repos/acme/app/issues")
        forge.reply = json_reply("[]", header=f'Link: <{forge.url}/repositories/7/issues?page=2>; rel="next"')
        page = await client.get("/forge/api/repos/acme/app/issues")

    assert "canary" not in f"{overview.text} {overview.headers} {complaint.text}"
    assert page.links["next"]["url"].endswith("/forge/api/repos/acme/app/issues?page=2")


async def test_the_real_gh_may_read_and_may_not_write(http, bubblewrap):
    reads = ["issue view 1 --comments", "issue list", "pr view 1 --comments", "pr view 1", "pr list", "repo view"]
    reads += ["pr view 1 --json files,reviews,commits,statusCheckRollup", "run list", "api repos/acme/app/pulls/1"]
    settings = Settings(sandbox_tools=(str(conda_prefix("gh")),))
    async with Listener(json_reply('{"data": {}}')) as forge:
        broker = Broker(forge=route_to(forge.url, http))
        async with broker, Bubblewrap(settings, os.environ, broker) as sandbox:
            for read in reads:
                forge.heard.clear()
                result = await sandbox.run(f"gh {read.replace('repo view', 'repo view acme/app')}", seconds=60)
                assert (bool(forge.heard), "nitless:" in result.output) == (True, False), (read, result.output)
            write = await sandbox.run("gh api graphql -f query='mutation { addStar(input: {}) { id } }'", seconds=60)

    assert "read-only" in write.output


async def test_a_request_past_the_limit_is_refused(serve, http):
    async with Listener() as forge:
        client = await serve(Broker(forge=route_to(forge.url, http)))
        answer = await client.post("/forge/git/acme/app.git/git-upload-pack", content=bytes(3 * 2**20))

    assert (answer.status_code, forge.heard) == (413, [])
