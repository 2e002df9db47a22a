"""Hold what the adapters send, and what the fakes answer, to the vendors' OpenAPI descriptions.

No package registry has these, so they come from GitHub. Neither describes its websocket.
"""

import json
import subprocess

import pytest
from jsonschema import Draft4Validator, Draft202012Validator

from nitless.chat.connect import connect
from nitless.chat.protocol import ChatLocation
from nitless.chat.text import text_of
from nitless.config.chat import accounts_in
from tests.programs import cache_folder

pytestmark = pytest.mark.opt_in

# Slack's description dates from 2021, and these came later.
NEWER_IN_SLACK = {"apps.connections.open", "files.getUploadURLExternal", "files.completeUploadExternal"}


def fetched(repository, path):
    clone = cache_folder() / repository.replace("/", "-")
    if not clone.exists():
        subprocess.run(
            ["git", "clone", "-q", "--bare", "--depth=1", f"https://github.com/{repository}", clone], check=True
        )
    return json.loads(subprocess.check_output(["git", "--git-dir", clone, "show", f"HEAD:{path}"]))


async def use_everything(server):
    async with connect(server.platform, accounts_in(server.settings())) as bot:
        thread = ChatLocation(
            server.channel, await bot.post(ChatLocation(server.channel), "root", text_of("Hello")), "Title"
        )
        await bot.edit(thread, "note", await bot.post(thread, "note", text_of("One")), text_of("Two"))
        await bot.find_posts(thread, "note", 1.5e9, [])
        await bot.attach(thread, "steps.txt", "Three")
        await bot.check(server.channel)
        server.say("author", "<@&900000000000000002>")
        await bot.messages_since([server.channel], 1.5e9)


async def test_discord(discord):
    spec = fetched("discord/discord-api-spec", "specs/openapi.json")
    await use_everything(discord)

    for method, path, query, body, status, answer in discord.exchanges:
        for attachment in (body or {}).get("attachments", ()):  # Discord's guide allows a number here.
            attachment["id"] = str(attachment["id"])
        operation = spec["paths"][path][method.lower()]
        assert query.keys() <= {each["name"] for each in operation.get("parameters", ())}
        for described, value in ((operation.get("requestBody"), body), (operation["responses"][str(status)], answer)):
            if described:
                schema = described["content"]["application/json"]["schema"]
                Draft202012Validator(schema | {"components": spec["components"]}).validate(value)
    assert len({exchange[:2] for exchange in discord.exchanges}) == 9


async def test_slack(slack):
    spec = fetched("slackapi/slack-api-specs", "web-api/slack_web_openapi_v2_without_examples.json")
    await use_everything(slack)

    described = [exchange for exchange in slack.exchanges if exchange[0] not in NEWER_IN_SLACK]
    for method, given, answer in described:
        [operation] = spec["paths"][f"/{method}"].values()
        assert given.keys() <= {each["name"] for each in operation["parameters"]}
        schema = operation["responses"]["200"]["schema"]
        answer.pop("response_metadata", None)  # It takes a cursor, and forgets to give one.
        if method == "chat.update":  # Here alone it calls the list of blocks an object.
            schema["properties"]["message"]["properties"]["blocks"]["type"] = "array"
        Draft4Validator(schema | {"definitions": spec["definitions"]}).validate(answer)
    assert len({exchange[0] for exchange in described}) == 5
