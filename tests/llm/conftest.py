import json

import pytest

from nitless.config.settings import Settings
from nitless.core.errors import InvalidReply
from nitless.llm.budget import Budget
from nitless.llm.client import ModelClient
from nitless.llm.endpoint import Endpoint
from nitless.llm.messages import Message, ModelRequest, Tool
from nitless.net.client import new_client

SCHEMA = {
    "type": "object",
    "properties": {"findings": {"type": "array", "items": {"type": "string"}}},
    "required": ["findings"],
    "additionalProperties": False,
}
READ = Tool("read_file", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}})


def question(text="Review this change.", *later, **fields):
    messages = (Message("system", "You review code."), Message("user", text), *later)
    return ModelRequest(**{"purpose": "review", "messages": messages, "schema": SCHEMA} | fields)


def as_json(reply):
    try:
        return json.loads(reply.message.text)["findings"]
    except (ValueError, KeyError):
        raise InvalidReply("it is not a JSON object with findings") from None


def as_is(reply):
    return reply


@pytest.fixture
def waits():
    return []


@pytest.fixture
async def connect(model, waits):
    async def sleep(seconds):
        waits.append(seconds)

    def connect(provider="compatible", name="fake-model", *, url=None, key=model.key, workspace=None, **settings):
        endpoint = Endpoint(provider=provider, url=url or model.url, model=name, key=key, workspace=workspace)
        settings = Settings(**settings)
        return ModelClient(endpoint, settings, Budget(settings.max_cost_usd), http, sleep=sleep)

    async with new_client() as http:
        yield connect
