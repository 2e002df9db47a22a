import asyncio
import threading

import pytest

from nitless.core.errors import ModelError
from nitless.llm.messages import Message, ModelReply
from tests.fakes.model import Hang, Raw, Say, cut_off, error, findings
from tests.llm.conftest import READ, as_is, as_json, question
from tests.programs import free_port

CLEAN = '{"findings": []}'


def results(client):
    return [(attempt.model, attempt.result) for attempt in client.budget.attempts]


async def failure_of(client, request=None):
    with pytest.raises(ModelError) as raised:
        await client.ask(request or question(), as_json)
    assert "\n" not in str(raised.value)
    return str(raised.value)


async def test_a_good_answer_takes_one_request_and_leaves_a_cost_row(model, connect):
    model.will(findings("a", cost=0.02, prompt_tokens=900, completion_tokens=40))
    client = connect()

    assert await client.ask(question(), as_json) == ["a"]

    [row] = client.budget.attempts
    assert (row.purpose, row.model, row.result) == ("review", "fake-model", "ok")
    assert (row.prompt_tokens, row.completion_tokens, row.usd, row.charged) == (900, 40, 0.02, 0.02)


async def test_each_kind_of_failure_moves_one_step_down_the_ladder(model, connect):
    model.will("Looks fine!", error(502), Hang(), findings("a"))
    client = connect(fallback_model="spare", request_timeout_seconds=5)

    assert await client.ask(question(), as_json) == ["a"]

    assert results(client) == [
        ("fake-model", "invalid"),
        ("fake-model", "error"),
        ("spare", "timeout"),
        ("spare", "ok"),
    ]
    timed_out = client.budget.attempts[2]
    assert timed_out.usd is None
    assert timed_out.charged > 0.2


async def test_the_retry_says_what_was_wrong_and_enforces_the_schema(model, connect):
    model.will("Looks fine!")

    await connect().ask(question(tools=(READ,)), as_json)

    first, retry = model.requests
    assert retry.turns[-2] == ("assistant", "Looks fine!")
    assert "not a JSON object with findings" in retry.turns[-1][1]
    assert ("response_format" in first.body, "response_format" in retry.body) == (False, True)


@pytest.mark.parametrize("provider", ["compatible", "anthropic", "openai"])
async def test_a_cut_off_answer_is_asked_for_again_shorter_and_then_named(model, connect, provider):
    model.will(cut_off('{"findings": ["a", "'), cut_off())

    assert "cut off at the output limit: raise max_output_tokens" in await failure_of(connect(provider))
    assert "cut off" in model.requests[1].turns[-1][1]


async def test_a_caller_may_keep_a_cut_off_answer(model, connect):
    model.will(cut_off('{"findings": ["a", "'))

    reply = await connect().ask(question(), as_is)

    assert (reply.cut_off, reply.message.text) == (True, '{"findings": ["a", "')


@pytest.mark.parametrize("provider", ["compatible", "anthropic", "openai"])
async def test_a_declined_answer_is_never_accepted(model, connect, provider):
    model.always(findings(finish="refusal"))

    assert "declined to answer" in await failure_of(connect(provider))


async def test_an_error_inside_a_200_goes_by_its_own_code(model, connect):
    model.will(error(429, "busy", inside_200=True), findings("a"), error(402, "Top up", inside_200=True))
    client = connect(fallback_model="spare")

    assert await client.ask(question(), as_json) == ["a"]
    assert "no credit (HTTP 402: Top up): add credit" in await failure_of(client)
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(429, "You exceeded your current quota", type="insufficient_quota"), "no credit"),
        (error(400, "Your credit balance is too low to access the API"), "no credit"),
        (error(400, "You have reached your specified API usage limits."), "no credit"),
        (Raw([{"error": {"code": 400, "message": "API key not valid."}}], 400), "refused the key"),
        (Raw(b"", 308, {"Location": "/elsewhere"}), "redirect"),
    ],
)
async def test_the_ladder_stops_where_no_retry_can_help(model, connect, reply, words):
    model.always(reply)
    client = connect(fallback_model="spare")

    assert words in await failure_of(client)
    assert (len(model.requests), client.budget.spent) == (1, 0)


@pytest.mark.parametrize("provider", ["compatible", "anthropic", "openai"])
async def test_a_refused_key_is_named_but_never_shown(model, connect, provider):
    message = await failure_of(connect(provider, key="wrong-canary-key"))

    assert "refused the key" in message
    assert "check NITLESS_API_KEY" in message
    assert "canary" not in message


async def test_a_servers_words_reach_the_user_as_one_short_plain_line(model, connect):
    model.always(error(500, "a\x1b[2J\r\nb gateway-canary sk-proj-ab****wxyz " + "x" * 5000))

    message = await failure_of(connect(extra_headers={"X-Gate": "Bearer gateway-canary"}))

    assert "a [2J b [secret] [secret] xx" in message
    assert len(message) < 400


async def test_an_unknown_model_goes_straight_to_the_fallback(model, connect):
    model.models = {"spare"}
    client = connect(fallback_model="spare")

    await client.ask(question(), as_json)

    assert results(client) == [("fake-model", "error"), ("spare", "ok")]
    assert "does not know the model fake-model" in await failure_of(connect())


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(404, "The API deployment for this resource does not exist.", code="DeploymentNotFound"), "not know"),
        (Raw({"type": "error", "error": {"type": "not_found_error", "message": "model: m"}}, 404), "not know"),
        (error(400, "The model `m` has been decommissioned", code="model_decommissioned"), "not know"),
        (error(404, "It is gone.", availability={"code": "model_deprecated", "retryable": False}), "not know"),
        (error(404, "No endpoints found matching your data policy"), "privacy settings"),
        (error(400, "The response was filtered", code="content_filter"), "content filter"),
    ],
)
async def test_what_a_retry_cannot_change_is_named_and_not_retried(model, connect, reply, words):
    model.always(reply)

    assert words in await failure_of(connect())
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "tool call validation failed: parameters did not match schema", code="tool_use_failed"),
        error(500, 'error parsing tool call: raw=\'{"text": "context length requires tools\''),
        error(400, "Could not finish the message because max_tokens or model output limit was reached."),
    ],
    ids=["groq", "ollama", "azure"],
)
async def test_output_that_the_server_threw_away_is_paid_for_and_costs_no_feature(model, connect, reply):
    model.will(reply)
    client = connect()

    await client.ask(question(tools=(READ,)), as_json)
    await client.ask(question(tools=(READ,)), as_json)

    assert [seen.tools for seen in model.requests] == [["read_file"], [], ["read_file"]]
    assert client.budget.attempts[0].charged > 0.2


async def test_a_model_that_calls_tools_when_told_not_to_is_no_longer_shown_them(model, connect):
    model.will(error(400, "Tool choice is none, but model called a tool", code="tool_use_failed"))

    await connect().ask(question(tools=(READ,), must_answer=True), as_json)

    assert ["tools" in seen.body for seen in model.requests] == [True, False]


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("anthropic", {"stop_reason": "schema_enforcement_failed", "content": [{"type": "text", "text": CLEAN}]}),
        ("compatible", {"choices": [{"finish_reason": "content_filter"}]}),
    ],
)
async def test_an_answer_that_the_provider_disowns_is_asked_for_again(model, connect, provider, reply):
    model.will(Raw(reply), findings("a"))

    assert await connect(provider).ask(question(), as_json) == ["a"]


async def test_replies_that_were_paid_for_stand_in_for_calls(model, connect):
    prose, good = (
        ModelReply(Message("assistant", text), "fake-model") for text in ("Looks fine!", '{"findings": ["a"]}')
    )

    assert await connect().ask(question(), as_json, paid=[prose, good]) == ["a"]
    assert await connect().ask(question(), as_json, paid=[prose]) == []
    assert await connect(fallback_model="spare").ask(question(), as_json, paid=[prose, prose]) == []

    retry, fallback = model.requests
    assert (retry.turns[-2], fallback.model) == (("assistant", "Looks fine!"), "spare")


async def test_a_fallbacks_paid_reply_is_used_without_asking_the_first_model_again(model, connect):
    paid = [ModelReply(Message("assistant", '{"findings": ["a"]}'), "spare")]

    assert await connect(fallback_model="spare").ask(question(), as_json, paid=paid) == ["a"]
    assert model.requests == []


async def test_a_wrong_address_gets_a_hint(model, connect):
    assert "often ending in /v1" in await failure_of(connect(url=model.url.removesuffix("/v1")))
    down = connect(url=f"http://127.0.0.1:{free_port()}/v1")
    assert "could not reach 127.0.0.1" in await failure_of(down)
    assert down.budget.spent == 0


async def test_retry_after_is_obeyed_but_a_long_wait_moves_to_the_fallback(model, connect, waits):
    model.will(error(429, retry_after=7), findings(), error(429, retry_after=3600))
    client = connect(fallback_model="spare")

    await client.ask(question(), as_json)
    await client.ask(question(), as_json)

    assert waits == [pytest.approx(7)]
    assert results(client)[2:] == [("fake-model", "error"), ("spare", "ok")]


@pytest.mark.parametrize(
    "reply",
    [
        Raw(b"   \n  "),
        Raw(b"<html>Sign in</html>"),
        Raw(b"[" * 100_000),
        Raw(b" " * (17 * 2**20)),
        Raw(None),
        Raw([]),
        Raw({"choices": []}),
        Raw({"choices": [{"message": {"content": 7}}]}),
        Raw({"choices": [{"message": {"content": '{"findings": []}'}, "finish_reason": "error"}]}),
    ],
    ids=range(9),
)
async def test_a_broken_reply_is_a_failure_that_may_have_been_billed(model, connect, reply):
    model.always(reply)
    client = connect()

    await failure_of(client)

    assert results(client) == [("fake-model", "error")] * 2
    assert client.budget.spent > 0


async def test_no_more_requests_run_at_once_than_allowed(model, connect):
    gate = threading.Event()
    model.always(Say("done", after=gate))
    client = connect(max_parallel_requests=2, input_price=0)

    asking = asyncio.gather(*(client.ask(question(), as_is) for _ in range(6)))
    for _ in range(2):
        await asyncio.to_thread(model.arrived.acquire)
    gate.set()
    await asking

    assert (model.most_at_once, len(model.requests)) == (2, 6)
