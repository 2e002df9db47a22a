"""Hold our requests and the fake's stream events to the vendors' SDK types. The SDKs are slow to import."""

import collections.abc
import functools
import types
import typing

import pytest
import typing_extensions

from nitless.llm.endpoint import VENDORS
from nitless.llm.messages import Message
from tests.fakes import model_apis
from tests.fakes.model import Say
from tests.llm.conftest import READ, as_is, question

ANSWER = Say("Let me see.", calls=(("read_file", {"path": "a.py"}),), thinking="Hm.")
DEFAULTS = {vendor.provider: vendor.default_model for vendor in VENDORS}


@functools.cache
def fields_of(kind):
    return typing_extensions.get_type_hints(kind, include_extras=True)


def fits(value, kind):
    """Whether JSON fits a request type, with no unknown field. Pydantic would check an `Iterable` only when read."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in inner)
    if origin in (typing.Required, typing.Annotated):
        return fits(value, inner[0])
    if origin is typing.Literal:
        return value in inner
    if origin in (list, collections.abc.Iterable):
        return isinstance(value, list) and all(fits(item, inner[0]) for item in value)
    if typing_extensions.is_typeddict(kind):
        fields = fields_of(kind)
        required = {name for name, each in fields.items() if typing.get_origin(each) is typing.Required}
        is_whole = isinstance(value, dict) and required <= set(value) <= set(fields)
        return is_whole and all(fits(item, fields[name]) for name, item in value.items())
    return isinstance(value, origin or kind)


def anthropic_types():
    from anthropic.types import Model, RawMessageStreamEvent
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    return MessageCreateParamsStreaming, RawMessageStreamEvent, typing.get_args(Model)[0]


def responses_types():
    from openai.types import ChatModel
    from openai.types.responses import ResponseStreamEvent
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return ResponseCreateParamsStreaming, ResponseStreamEvent, ChatModel


def chat_types():
    from openai.types import ChatModel
    from openai.types.chat import ChatCompletionChunk
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    return CompletionCreateParamsStreaming, ChatCompletionChunk, ChatModel


@pytest.mark.parametrize(
    ("provider", "name", "effort", "load"),
    [
        ("anthropic", DEFAULTS["anthropic"], None, anthropic_types),
        ("openai", DEFAULTS["openai"], None, responses_types),
        ("compatible", DEFAULTS["openai"], "none", chat_types),
    ],
)
async def test_a_tool_loop_fits_the_sdks_types(model, connect, provider, name, effort, load):
    from pydantic import TypeAdapter

    request_type, event_type, model_names = load()
    model.always(Say(ANSWER.text, ANSWER.calls) if effort == "none" else ANSWER)
    client = connect(provider, name, reasoning_effort=effort)
    asked = (await client.ask(question(tools=(READ,)), as_is)).message
    result = Message("tool", "x = 1", call_id=asked.calls[0].id)
    for must_answer in (False, True):
        await client.ask(question("Review this change.", asked, result, tools=(READ,), must_answer=must_answer), as_is)

    assert fits(name, model_names)
    assert [fits(seen.body, request_type) for seen in model.requests] == [True] * 3
    seen = model.requests[0]
    assert not fits(seen.body | {"tools": [{"nmae": "read_file"}]}, request_type)
    api, adapter = model_apis.ROUTES[seen.path], TypeAdapter(event_type)
    for event in api.events(seen, api.reply(seen, ANSWER, model_apis.Usage(9, 9, None), set())):
        if isinstance(event, dict) and event.get("type") != "ping":  # The SDK skips a ping before it parses.
            adapter.validate_python(event)
