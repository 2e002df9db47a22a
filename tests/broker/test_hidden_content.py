import json

from nitless.broker.forge_route import ForgeRoute
from nitless.broker.server import Broker
from nitless.core.ignore import withheld
from nitless.core.pulls import ApiAccess, RepoRef
from nitless.git.hidden_lines import HiddenLines
from tests.broker.test_forge_route import json_reply
from tests.sandboxes import Listener


async def test_logs_and_comments_come_without_the_lines_of_hidden_files(serve, http, work):
    hidden = HiddenLines(work.repo, [work.commit({"private/a.csv": "canary,Leeds\n"})], withheld(["private/"]))

    async def find_hidden(_):
        return hidden

    async def authorize(_):
        return None

    async with Listener() as forge:
        access = ApiAccess(forge.url, None, None)
        route = ForgeRoute(RepoRef(forge.url, "acme/app"), access, authorize, http, find_hidden=find_hidden)
        client = await serve(Broker(forge=route))

        async def read(path, body):
            forge.reply = json_reply(body)
            return await client.get(f"/forge/api/repos/acme/app/{path}", headers={"Range": "bytes=3-"})

        log = await read("actions/jobs/1/logs", "2031-01-02T03:04:05Z canary,Leeds\nFAILED test_a")
        comments = await read("pulls/1/comments", json.dumps([{"diff_hunk": "+old", "body": "See\n> canary,Leeds"}]))
        archive = await read("actions/runs/1/logs", "PK\3\4\0")

    assert log.text == "2031-01-02T03:04:05Z [withheld]\nFAILED test_a"
    assert (comments.json(), archive.status_code) == ([{"body": "See\n> [withheld]"}], 403)
    assert "bytes=" not in "".join(forge.heard)
