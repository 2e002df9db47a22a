import argparse
import asyncio
import base64
import contextlib
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.core.errors import OverBudget
from nitless.llm.budget import Budget
from nitless.llm.usage import TokenUsage, read_usage
from tests.fakes.model import Hang, Raw, Say, findings
from tests.llm.conftest import as_is, as_json, question

PRICED = {"input_price": 10, "output_price": 100}


async def ask_until_refused(client, purpose):
    with pytest.raises(OverBudget, match="raise max_cost_usd"):
        for _ in range(100):
            await client.ask(question(purpose=purpose), as_is)


async def test_parallel_loops_that_use_all_they_may_stop_under_the_cap(model, connect):
    model.always(lambda seen: Say("more", completion_tokens=seen.output_limit))
    client = connect(max_cost_usd=1.1, max_output_tokens=2000, **PRICED)

    await asyncio.gather(*(ask_until_refused(client, f"loop {number}") for number in range(4)))

    assert 1 < client.budget.spent <= 1.1


async def test_a_model_dearer_than_guessed_is_held_to_what_it_last_cost(model, connect):
    model.cost = 0.4
    client = connect(max_cost_usd=1)

    await asyncio.gather(*(ask_until_refused(client, f"loop {number}") for number in range(4)))

    assert (len(model.requests), client.budget.spent) == (2, 0.8)


async def test_calls_that_fit_only_in_turn_wait_for_each_other(model, connect):
    client = connect(max_cost_usd=2, **PRICED)

    await asyncio.gather(*(client.ask(question(), as_json) for _ in range(4)))

    assert (len(model.requests), model.most_at_once) == (4, 1)
    assert {seen.output_limit for seen in model.requests} == {16_000}


async def test_with_little_left_the_answer_is_limited_before_the_call_is_refused(model, connect):
    await connect(max_cost_usd=0.3, **PRICED).ask(question(), as_json)
    with pytest.raises(OverBudget):
        await connect(max_cost_usd=0.1, **PRICED).ask(question(), as_json)

    [seen] = model.requests
    assert 2900 < seen.output_limit < 3000


@pytest.mark.parametrize("cap", [0.15, 0.5, 5])
async def test_a_prompt_that_fills_the_room_is_affordable(model, connect, cap):
    client = connect(max_cost_usd=cap, **PRICED)
    room = client.prompt_room()

    await client.ask(question("the " * (room - 60)), as_json)

    assert room > 1000
    assert client.prompt_room() < room


@pytest.mark.parametrize(
    "data",
    [base64.b64encode(bytes(range(256)) * 150).decode(), "31415,92653\n" * 4000, "a=b[c](d);" * 5000, "x|~z^Q" * 8000],
    ids=["base64", "digits", "minified code", "signs"],
)
async def test_data_that_takes_a_token_for_nearly_every_byte_keeps_to_the_cap(model, connect, data):
    model.always(lambda seen: Say("more", prompt_tokens=len(data) * 3 // 4, completion_tokens=seen.output_limit))
    client = connect(max_cost_usd=1, **PRICED)

    await client.ask(question(data), as_is)

    assert 0.8 < client.budget.spent <= 1


SYLLABLES = [consonant + vowel for consonant in "qxzjvkwb" for vowel in "aeiouy"]
CHANCE = random.Random(1)


@pytest.mark.parametrize(
    ("text", "tokens_per_byte"),  # The most that `benchmarks.token_bound` measures for such text.
    [
        (" ".join("".join(CHANCE.choices(SYLLABLES, k=4)) for _ in range(6000)), 0.54),
        ("xuqo zyvu " * 5000, 0.6),
        ("".join(chr(CHANCE.randrange(0x100, 0x7FF)) for _ in range(25_000)), 0.98),
    ],
    ids=["invented words", "the same ones again", "rare letters"],
)
async def test_text_that_only_looks_like_words_keeps_to_the_cap(model, connect, text, tokens_per_byte):
    tokens = int(len(text.encode()) * tokens_per_byte)
    model.always(lambda seen: Say("more", prompt_tokens=tokens, completion_tokens=seen.output_limit))
    client = connect(max_cost_usd=1, **PRICED)

    await client.ask(question(text), as_is)

    assert 0.8 < client.budget.spent <= 1


@pytest.mark.parametrize("cap", [0.5, 5])
async def test_ordinary_code_that_fills_the_room_is_affordable(model, connect, cap):
    client = connect(max_cost_usd=cap, **PRICED)
    code = Path(argparse.__file__).read_text() * 20

    await client.ask(question(code[: (client.prompt_room() - 60) * 4]), as_json)

    assert model.requests[0].output_limit >= min(16_000, cap / 2 / 100e-6)


async def test_a_retry_that_does_not_fit_names_the_failure_too(model, connect):
    model.will(Hang())

    with pytest.raises(OverBudget, match=r"no answer in 0\.05 s.*; then the next model call"):
        await connect(max_cost_usd=1, request_timeout_seconds=0.05, **PRICED).ask(question(), as_json)


async def test_a_cancelled_call_shows_no_cost_but_is_charged(model, connect):
    model.will(Hang())
    client = connect(**PRICED)
    asking = asyncio.create_task(client.ask(question(), as_json))
    await asyncio.to_thread(model.arrived.acquire)

    asking.cancel()
    await asyncio.wait([asking])

    [row] = client.budget.attempts
    assert (row.usd, row.charged) == (None, pytest.approx(1.6, abs=0.01))
    assert await client.ask(question(), as_json) == []


async def test_an_unknown_cost_counts_at_an_estimate_unless_a_price_is_set(model, connect):
    model.always(findings(prompt_tokens=100_000, completion_tokens=1000))
    unknown, priced, free = connect(), connect(**PRICED), connect(input_price=0, max_cost_usd=0)

    for client in (unknown, priced, free):
        await client.ask(question(), as_json)

    rows = [(c.budget.attempts[0].usd, c.budget.spent) for c in (unknown, priced, free)]
    assert rows == [(None, 1.575), (1.1, 1.1), (0, 0)]
    assert [c.estimate_usd(10_000) for c in (unknown, priced, free)] == [None, 0.25, 0]


@pytest.mark.parametrize(
    ("name", "settings", "told", "counted"),
    [
        ("alias", PRICED, 0, 1.1),
        ("alias", PRICED, 0.01, 1.1),
        ("alias", PRICED, 2, 2),
        ("alias", {}, 0, 1.575),
        ("claude-opus-4-1", {}, 0.01, 1.575),
        ("alias", {"input_price": 0}, 2, 2),
        ("gpt-4", {"input_price": 0}, 0, 0),
    ],
)
async def test_the_highest_known_cost_counts(model, connect, name, settings, told, counted):
    model.always(findings(prompt_tokens=100_000, completion_tokens=1000, cost=told))
    client = connect(name=name, **settings)

    await client.ask(question(), as_json)

    assert client.budget.spent == pytest.approx(counted)


async def test_a_reply_that_counts_nothing_is_not_free(model, connect):
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "cost": 0}
    model.will(Raw({"choices": [{"message": {"content": "x" * 4000}}], "usage": usage}))
    client = connect(**PRICED)

    await client.ask(question(), as_is)

    assert client.budget.spent == pytest.approx(0.1, abs=0.01)


async def test_at_the_cap_an_unknown_price_names_the_setting_for_a_free_model(model, connect):
    with pytest.raises(OverBudget, match="input_price = 0"):
        await connect(max_cost_usd=0.01).ask(question(), as_json)


async def test_a_reply_with_no_usage_is_charged_by_its_size(model, connect):
    model.will(Raw({"choices": [{"message": {"content": "x" * 4000}}]}))
    client = connect(**PRICED)

    await client.ask(question(), as_is)

    assert client.budget.attempts[0].usd is None
    assert client.budget.spent == pytest.approx(0.1, abs=0.01)


def test_usage_is_read_in_each_providers_form():
    router = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}, "cost": 0.5}
    own_key = router | {"is_byok": True, "cost_details": {"upstream_inference_cost": 2}}
    claude = {"input_tokens": 1, "output_tokens": 2, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 8}
    hidden_reasoning = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 99}

    assert read_usage({"usage": router}, {}) == TokenUsage(9, 2, 4, 0, 0.5)
    assert read_usage({"usage": own_key}, {}).usd == 2.5
    assert read_usage({"usage": router | {"is_byok": True}}, {}).usd is None  # The fee alone is not the cost.
    assert read_usage({"usage": claude}, {}) == TokenUsage(13, 2, 4, 8)
    assert read_usage({"usage": claude | {"speed": "fast", "service_tier": "standard"}}, {}).paid_tiers == {"fast"}
    assert read_usage({"usage": hidden_reasoning}, {}) == TokenUsage(9, 90)
    assert read_usage({"usage": {"prompt_tokens": -5, "completion_tokens": "many", "cost": -1}}, {}) is None


@given(st.floats(0, 3), st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.integers(0, 5)), max_size=12))
def test_no_order_of_calls_passes_the_cap_or_waits_for_ever(cap, plans):
    budget = Budget(cap)

    async def call(worst, share, turns):
        with contextlib.suppress(OverBudget), await budget.reserve("review", "m", worst, least=worst / 4) as held:
            for _ in range(turns):
                await asyncio.sleep(0)
            if turns % 3:
                held.settle("ok", usd=held.usd * share)

    async def all_calls():
        await asyncio.wait_for(asyncio.gather(*(call(*plan) for plan in plans)), 30)

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(all_calls())
    assert budget.spent <= cap + 1e-8
