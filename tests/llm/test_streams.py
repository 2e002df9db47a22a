"""Streamed answers, whole and broken, on the three APIs."""

import json

import pytest

from nitless.core.errors import ModelError
from nitless.llm.progress import StreamProgress
from nitless.llm.streams import join_chat, streamed_characters
from tests.fakes.model import Raw, Say, error, findings
from tests.llm.conftest import READ, as_is, as_json, question

APIS = ["compatible", "anthropic", "openai"]


@pytest.mark.parametrize("provider", APIS)
async def test_a_stream_gives_the_same_reply_and_cost_as_a_server_that_ignores_streaming(model, connect, provider):
    model.always(Say("Zoë\u2028looks", calls=(("read_file", {"path": "a.py"}), ("read_file", {})), thinking="Hm."))
    client = connect(provider)

    streamed = (await client.ask(question(tools=(READ,)), as_is)).message
    model.streams = False
    plain = (await client.ask(question(tools=(READ,)), as_is)).message

    assert [seen.body["stream"] for seen in model.requests] == [True, True]
    for message in (streamed, plain):
        assert message.text == "Zoë\u2028looks"
        assert [json.loads(call.arguments) for call in message.calls] == [{"path": "a.py"}, {}]
        assert "signed" in json.dumps(message.reasoning)
    first, second = ((row.prompt_tokens, row.completion_tokens) for row in client.budget.attempts)
    assert first == second > (0, 1)


@pytest.mark.parametrize("provider", APIS)
@pytest.mark.parametrize(
    ("how", "words"), [("ends", "before it was complete"), ("fails", "could not run"), ("stalls", "sent nothing for")]
)
async def test_a_stream_cut_short_is_no_answer_and_is_charged_in_full(model, connect, provider, how, words):
    model.always(findings(breaks=how))  # All of its text arrives, and is valid.
    idle = 0.05 if how == "stalls" else 60
    client = connect(provider, input_price=1, output_price=10, idle_timeout_seconds=idle)

    with pytest.raises(ModelError, match=words):
        await client.ask(question(), as_json)

    assert [row.charged for row in client.budget.attempts] == [pytest.approx(0.16, abs=0.001)] * 2


async def test_streaming_is_given_up_when_it_is_refused_or_turned_off(model, connect):
    model.refuses = {
        "stream_options": "Unrecognized request argument supplied: stream_options",
        "stream": "Your organization must be verified to stream this model.",
    }

    await connect().ask(question(), as_json)
    await connect(extra_body={"stream": False}).ask(question(), as_json)

    assert [sum(name in seen.body for name in model.refuses) for seen in model.requests] == [2, 1, 0, 0]


async def test_odd_streams_are_read_or_refused(model, connect):
    whole = json.dumps({"choices": [{"message": {"content": '{"findings": ["a"]}'}}]})
    events = {"Content-Type": "text/event-stream"}
    model.will(
        Raw(b'data: {"choices": [7]}\n\n', headers=events), Raw(f"data: {whole}\r\n\r\ndata: [DONE]\r\n\r\n".encode())
    )
    client = connect()

    assert await client.ask(question(), as_json) == ["a"]
    assert [(row.result, row.charged > 0) for row in client.budget.attempts] == [("error", True), ("ok", True)]


def test_calls_that_share_an_index_stay_apart():
    pieces = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]

    reply = join_chat([{"choices": [{"delta": {"tool_calls": pieces}, "finish_reason": "stop"}]}])

    assert [call["function"] for call in reply["choices"][0]["message"]["tool_calls"]] == [
        p["function"] for p in pieces
    ]


def test_litellms_thinking_blocks_are_joined():
    pieces = [{"thinking": "H"}, {"thinking": "m."}, {"thinking": "", "signature": "signed"}, {"thinking": "More"}]
    deltas = [{"thinking_blocks": [{"type": "thinking"} | piece]} for piece in pieces]

    reply = join_chat([{"choices": [{"delta": delta, "finish_reason": "stop"}]} for delta in deltas])

    blocks = reply["choices"][0]["message"]["thinking_blocks"]
    assert [(block["thinking"], block.get("signature")) for block in blocks] == [("Hm.", "signed"), ("More", None)]


def test_progress_comes_from_every_apis_events_at_growing_intervals():
    text, told = "x" * 2000, []
    events = [{"choices": [{"delta": {"content": text}}]}, {"delta": {"thinking": text}}, {"delta": text}]
    progress = StreamProgress(told.append, iter([0, 1, 2, 2.4, 3]).__next__)

    for event in [{"type": "ping"}, {"type": "ping"}, *events]:
        progress.add(streamed_characters(event))

    assert told == ["The model is thinking", "The model has written about 1,500 tokens"]


async def test_credit_held_by_calls_in_flight_is_waited_for(model, connect, waits):
    held = {"reason": "in_flight_budget_exhausted"}
    model.will(error(402, "This request would exceed your available credits.", retry_after=120, metadata=held))

    assert await connect("openrouter").ask(question(), as_json) == []
    assert waits == [pytest.approx(120)]


@pytest.mark.parametrize("reason", ["abort", "insufficient_system_resource"])
async def test_a_stream_that_the_server_interrupted_is_no_answer(model, connect, reason):
    event = json.dumps({"choices": [{"delta": {"content": "The first half"}, "finish_reason": reason}]})
    model.always(Raw(f"data: {event}\n\ndata: [DONE]\n\n".encode()))

    with pytest.raises(ModelError, match="stopped in mid-answer"):
        await connect().ask(question(), as_is)


@pytest.mark.parametrize("provider", APIS)
@pytest.mark.parametrize(
    ("first", "is_trusted"),
    [
        (Say("I have changed the"), False),
        (Say('A draft: {"findings": []} Now the answer: {"findings": ["a'), False),
        (Say(calls=(("read_file", {"path": "a.py"}), ("read_file", {}))), False),
        (Say(calls=(("read_file", {"path": "a.py"}),)), True),
        (Say('```json\n{"findings": []}\n```'), True),
    ],
)
async def test_behind_litellm_a_reply_that_may_be_cut_is_asked_for_unstreamed(
    model, connect, provider, first, is_trusted
):
    model.reply_headers = {"X-LiteLLM-Call-Id": "1"}
    model.will(first, "The whole answer.")
    client = connect(provider)

    reply = await client.ask(question(tools=(READ,), schema=None), as_is)

    assert reply.message.text == (first.text if is_trusted else "The whole answer.")
    assert [seen.body.get("stream") for seen in model.requests] == ([True] if is_trusted else [True, None])
    assert [row.charged > 0 for row in client.budget.attempts] == [True] * len(model.requests)
