import asyncio
import json

import pytest

from nitless.broker.model_route import ModelRoute
from nitless.broker.server import Broker
from nitless.config.settings import Settings
from nitless.llm.budget import Budget
from nitless.llm.endpoint import Endpoint, choose_endpoint
from tests.fakes.model import Hang, Raw, Say, error
from tests.made_up_secrets import github_token

CHAT = "/model/v1/chat/completions"
HELLO = {"model": "fake-model", "messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture
def start(serve, model, http):
    async def start(route="", cap=5, **more):
        given = {"base_url": model.url + route, "api_key": model.key, "model": "fake-model"}
        settings, budget = Settings(**given | {"input_price": 10, "output_price": 100} | more), Budget(cap)
        broker = Broker(model=ModelRoute(choose_endpoint(settings, {}), settings, budget, http, "agent"))
        return await serve(broker), budget, broker

    return start


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["/chat/completions", "/messages", "/responses"])
async def test_the_dummy_is_swapped_and_the_call_is_charged(start, model, route, stream):
    client, budget, broker = await start(route)
    model.will(Say("Q", prompt_tokens=1000, completion_tokens=100))
    body = {"model": "fake-model", "input": HELLO["messages"]} if route == "/responses" else HELLO

    response = await client.post(f"/model/v1{route}", json=body | {"stream": stream})

    assert (response.status_code, '"Q"' in response.text) == (200, True)
    assert broker.token not in json.dumps(model.requests[0].headers)
    assert [(a.purpose, a.prompt_tokens, a.completion_tokens) for a in budget.attempts] == [("agent", 1000, 100)]
    assert budget.spent == pytest.approx(0.02)


async def test_behind_litellm_a_sandbox_gets_only_replies_that_cannot_be_cut(start, model):
    client, budget, _ = await start()
    model.reply_headers = {"X-LiteLLM-Call-Id": "1"}
    model.will("I have changed the", Say("Whole.", calls=(("read", {"path": "a"}), ("read", {"path": "b"}))))

    response = await client.post(CHAT, json=HELLO | {"stream": True})

    [choice] = json.loads(response.text.split("\n")[0].removeprefix("data:"))["choices"]
    assert (choice["delta"]["content"], [call["index"] for call in choice["delta"]["tool_calls"]]) == ("Whole.", [0, 1])
    assert ([seen.body.get("stream") for seen in model.requests], len(budget.attempts)) == ([True, None], 2)


@pytest.mark.parametrize("route", ["/chat/completions", "/messages", "/responses"])
async def test_a_secret_in_a_sandboxs_request_is_masked(start, model, route):
    client, _, _ = await start(route)
    said = [{"role": "user", "content": f"The file says {github_token()}"}]

    await client.post(
        f"/model/v1{route}", json={"model": "fake-model", "input" if "resp" in route else "messages": said}
    )

    assert "The file says [secret]" in model.requests[0].text


async def test_the_cap_holds_against_calls_at_once(start, model):
    client, budget, _ = await start(cap=1)
    model.always(lambda seen: Say("Hi", prompt_tokens=10, completion_tokens=seen.output_limit))

    responses = await asyncio.gather(*(client.post(CHAT, json=HELLO | {"max_tokens": 3000}) for _ in range(10)))

    assert sorted(response.status_code for response in responses) == [200] * 3 + [402] * 7
    assert budget.spent <= 1


async def test_on_openrouter_a_dear_model_of_unknown_price_keeps_to_the_cap(serve, model, http):
    model.price, model.tells_price = (30, 180), True
    model.always(lambda seen: Say("Hi", completion_tokens=seen.output_limit))
    endpoint = Endpoint(provider="openrouter", url=model.url, model="fake-model", key=model.key)
    client = await serve(Broker(model=ModelRoute(endpoint, Settings(), Budget(1), http, "agent")))

    statuses = [(await client.post(CHAT, json=HELLO | {"stream": True})).status_code for _ in range(2)]

    assert statuses == [200, 402]
    assert 0.5 < model.billed <= 1


async def test_an_alias_for_a_dear_model_keeps_to_the_cap_from_the_first_call(serve, model, http):
    model.price, model.serves = (150, 600), "o1-pro"
    model.always(lambda seen: Say("Hi", completion_tokens=seen.output_limit))
    endpoint = Endpoint(provider="compatible", url=model.url, model="fake-model", key=model.key)
    client = await serve(Broker(model=ModelRoute(endpoint, Settings(), Budget(5), http, "agent")))

    assert (await client.post(CHAT, json=HELLO)).status_code == 200
    assert 2 < model.billed <= 5


async def test_a_sandbox_cannot_widen_a_request(start, model):
    client, _, _ = await start(max_output_tokens=500, extra_body={"provider": {"zdr": True}})
    wider = {"max_tokens": 10**6, "n": 9, "models": ["dear"], "plugins": [{"id": "web"}], "provider": {"zdr": False}}

    await client.post(CHAT, json=HELLO | wider)

    assert model.requests[0].body == HELLO | {"max_tokens": 500, "provider": {"zdr": True}}


def part(**fields):
    return {"messages": [{"role": "user", "content": [fields]}]}


@pytest.mark.parametrize(
    "change",
    [
        {"model": "fake-model:online"},
        {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]},
        {"tools": [{"type": ["function"]}]},
        {"tools": "all"},
        part(type="image_url", image_url={"url": "https://example.invalid/leak"}),
        part(type="tool_result", content=[{"type": "document", "source": {"type": "url", "url": "https://a.invalid"}}]),
    ],
)
async def test_another_model_or_a_fetch_by_the_provider_is_refused(start, model, change):
    client, _, _ = await start()

    assert (await client.post(CHAT, json=HELLO | change)).status_code in (400, 403)
    assert model.requests == []


async def test_bad_requests_are_refused(start, model):
    client, _, broker = await start()

    assert (await client.post(CHAT, content=b"[" * 100_000)).status_code == 400
    assert (await client.post(CHAT, content=bytes(17 * 2**20))).status_code == 413
    assert (await client.get("/model/v1/key")).status_code == 404
    assert (await client.get("/forge/api/user")).status_code == 404
    assert (await client.post(CHAT, json=HELLO, headers={"Authorization": "Bearer other"})).status_code == 401
    await broker.__aexit__()
    assert (await client.post(CHAT, json=HELLO)).status_code == 401
    assert model.requests == []


async def test_a_complaint_that_repeats_the_key_loses_it(start, model):
    client, budget, _ = await start()
    model.will(error(401, f"Incorrect API key provided: {model.key}"))

    response = await client.post(CHAT, json=HELLO)

    assert (response.status_code, "canary" in response.text, budget.spent) == (401, False, 0)


@pytest.mark.parametrize("route", ["/chat/completions", "/messages", "/responses"])
async def test_a_stream_that_ends_early_is_charged_in_full(start, model, route):
    client, budget, _ = await start(route, max_output_tokens=1000)
    model.will(Say("Q", breaks="ends"))
    body = {"model": "fake-model", "input": HELLO["messages"]} if route == "/responses" else HELLO

    await client.post(f"/model/v1{route}", json=body | {"stream": True})

    assert budget.spent > 0.1


async def test_credit_held_by_calls_in_flight_reaches_the_agent_as_a_rate_limit(start, model):
    client, _, _ = await start()
    model.will(error(402, retry_after=9, metadata={"reason": "in_flight_budget_exhausted"}))

    response = await client.post(CHAT, json=HELLO)

    assert (response.status_code, response.headers["retry-after"]) == (429, "9")


async def test_a_reply_streams_and_one_that_the_job_outlives_is_charged_in_full(start, model):
    client, budget, broker = await start(max_output_tokens=1000)
    model.will(Hang())

    async with client.stream("POST", CHAT, json=HELLO) as response:
        assert not (await anext(response.aiter_bytes())).strip()
        await broker.__aexit__()

    assert budget.spent > 0.1


async def test_a_zero_in_a_streams_last_event_does_not_erase_the_input_tokens(start, model):
    client, budget, _ = await start("/messages")
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 1000, "output_tokens": 1}}},
        {"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": 100}},
        {"type": "message_stop"},
    ]
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    model.will(Raw(stream.encode(), headers={"Content-Type": "text/event-stream"}))

    await client.post("/model/v1/messages", json=HELLO | {"stream": True})

    assert budget.spent == pytest.approx(0.02)
