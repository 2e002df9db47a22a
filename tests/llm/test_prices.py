import asyncio
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from nitless.config.settings import Settings
from nitless.core.errors import ModelError, OverBudget
from nitless.core.report import Usage
from nitless.llm.endpoint import VENDORS, Endpoint, choose_endpoint
from nitless.llm.price_list import ESTIMATE, _from_entry, pricing_for
from nitless.llm.prices import HIGHEST_PREMIUM, Rates
from nitless.llm.transport import Transport
from nitless.llm.usage import TokenUsage
from tests.fakes.model import Raw, Say, error
from tests.llm.conftest import as_is, question

PROMPT = "word " * 8000


def rates(model, url="https://gateway.example/v1"):
    pricing = pricing_for(Endpoint(provider="compatible", url=url, model=model), model, Settings())
    return pricing.tiers[-1].input, pricing.tiers[-1].output, pricing.guessed


def with_all_it_may(seen):
    return Say("more", completion_tokens=seen.output_limit)


async def spend_it_all(client):
    async def loop(purpose):
        with pytest.raises(OverBudget):
            for _ in range(100):
                await client.ask(question(PROMPT, purpose=purpose), as_is)

    await asyncio.gather(*(loop(f"loop {number}") for number in range(4)))


@pytest.mark.parametrize("name", ["maker/brand-new", "anthropic/claude-sonnet-4-6:nitro"])
@pytest.mark.parametrize("price", [(0.1, 0.4), (30, 180), (150, 600)])
async def test_on_openrouter_no_price_passes_the_cap(model, connect, name, price):
    model.price, model.tells_price = price, True
    model.always(with_all_it_may)
    client = connect("openrouter", name, max_cost_usd=10 if price[0] > 1 else 0.5)

    await spend_it_all(client)

    assert 0 < model.billed <= client.budget.limit_usd
    assert client.budget.spent == pytest.approx(model.billed)
    assert {attempt.result for attempt in client.budget.attempts} == {"ok"}


async def test_a_model_at_its_listed_price_needs_no_second_request(model, connect):
    model.price = (3.3, 16.5)  # As a regional host charges.

    await connect("openrouter", "anthropic/claude-sonnet-4-6").ask(question(), as_is)

    assert len(model.requests) == 1


async def test_the_users_own_ceiling_is_never_raised(model, connect):
    model.price = (3, 15)
    ceiling = {"prompt": 1, "completion": 2}

    with pytest.raises(ModelError, match="no host for fake-model on these terms"):
        await connect("openrouter", extra_body={"provider": {"max_price": ceiling}}).ask(question(), as_is)

    assert [seen.body["provider"]["max_price"] for seen in model.requests] == [ceiling]


@pytest.mark.parametrize("tells", ["its cost", "its name"])
async def test_once_a_dear_model_behind_an_alias_has_answered_the_cap_holds(model, connect, tells):
    model.price = (21, 168)
    model.tells_price, model.serves = (True, None) if tells == "its cost" else (False, "gpt-5.2-pro-2025-12-11")
    model.will(Say("short"))
    model.always(with_all_it_may)
    client = connect(name="reviewer", max_cost_usd=2)

    await spend_it_all(client)

    assert 1 < model.billed <= 2
    assert sum(attempt.usd for attempt in client.budget.attempts) == pytest.approx(model.billed)


def listed_prices():
    from genai_prices.data_snapshot import get_snapshot

    entries = (entry for host in get_snapshot().providers if host.id == "openai" for entry in host.models)
    return {entry.id: pricing for entry in entries if (pricing := _from_entry(entry))}


def test_the_table_has_no_higher_premium_than_we_allow_for():
    from genai_prices.data_snapshot import get_snapshot

    listed = [pricing for host in get_snapshot().providers for e in host.models if (pricing := _from_entry(e))]

    assert max(factor for each in listed for factor in each.premiums.values()) == pytest.approx(HIGHEST_PREMIUM)


@pytest.mark.parametrize("tells", ["its cost", "its name"])
async def test_behind_an_alias_no_listed_model_passes_the_cap_even_with_its_first_call(model, connect, tells):
    guess = ESTIMATE.tiers[0]
    listed = {(p.tiers[0].input, p.tiers[0].output): name for name, p in listed_prices().items()}
    costly = {price: name for price, name in listed.items() if price[0] > guess.input or price[1] > guess.output}
    model.always(with_all_it_may)

    assert (150, 600) in costly
    for price, name in costly.items():
        model.price, model.billed = price, 0
        model.tells_price, model.serves = (True, None) if tells == "its cost" else (False, name)
        await spend_it_all(connect(name="reviewer"))
        assert 0 < model.billed <= 5, name


async def test_a_gateway_that_gives_no_cost_in_a_stream_is_asked_once_without_one(model, connect):
    def streamed(seen):
        model.tells_price = False
        return with_all_it_may(seen)

    model.price, model.tells_price = (30, 180), True
    model.always(streamed)
    client = connect(name="reviewer", max_cost_usd=10)

    await spend_it_all(client)

    assert [(seen.body.get("stream"), seen.output_limit) for seen in model.price_checks] == [(None, 16)]
    assert 2 < model.billed <= client.budget.spent <= 10
    assert Usage.of(client.budget.attempts).usd is None


@pytest.mark.parametrize("provider", ["compatible", "anthropic", "openai"])
@pytest.mark.parametrize("price", [(3, 15), None], ids=["answered", "refused"])
async def test_after_the_price_check_an_ordinary_call_through_an_alias_is_whole(model, connect, provider, price):
    model.price = price
    client = connect(provider, "reviewer", reasoning_effort="high")

    for _ in range(2):
        await client.ask(question(PROMPT * 5), as_is)

    assert (len(model.price_checks), [seen.output_limit for seen in model.requests]) == (1, [16_000] * 2)
    assert all(seen.body["stream"] for seen in model.requests)


@pytest.mark.parametrize("settings", [{"name": "gpt-5.4"}, {"input_price": 0}])
async def test_there_is_no_price_check_if_the_price_is_known(model, connect, settings):
    await connect(**settings).ask(question(), as_is)

    assert model.price_checks == []


async def test_a_model_that_answers_only_its_price_check_is_not_named_as_used(model, connect):
    model.price = (3, 15)
    model.always(lambda seen: error(503) if seen.model == "reviewer" else Say("Yes."))
    client = connect(name="reviewer", fallback_model="spare")

    await client.ask(question(), as_is)

    assert (len(model.price_checks), Usage.of(client.budget.attempts).models_used) == (2, ["spare"])


async def test_no_large_call_follows_a_price_check_that_fails(model, connect):
    model.price = (150, 600)

    with pytest.raises(ModelError, match="key"):
        await connect(key="another key").ask(question(), as_is)

    assert (len(model.price_checks), model.requests) == (1, [])


@pytest.mark.parametrize(
    ("provider", "name", "asked", "served"),
    [
        ("openai", "gpt-5.4", {"service_tier": "priority"}, None),
        ("compatible", "gpt-5.4", {"speed": "never seen before"}, None),
        ("compatible", "gpt-5.4", {}, "priority"),
        ("openai", "gpt-5.4", {}, "priority"),
    ],
)
async def test_a_paid_tier_keeps_to_the_cap_whether_it_is_asked_for_or_only_reported(
    model, connect, provider, name, asked, served
):
    pricing = listed_prices()[name]
    factor = HIGHEST_PREMIUM if "speed" in asked else pricing.premiums["priority"]
    model.price, model.tier = (pricing.tiers[0].input * factor, pricing.tiers[0].output * factor), served
    model.always(with_all_it_may)
    client = connect(provider, name, extra_body=asked)

    await spend_it_all(client)

    assert factor > 1.6
    assert 2 < model.billed <= 5
    known = Usage.of(client.budget.attempts).usd
    assert known == (None if "speed" in asked else pytest.approx(model.billed))


@pytest.mark.parametrize(("tier", "settings"), [("flex", {}), ("default", {}), ("priority", {"input_price": 1})])
async def test_a_standard_tier_and_the_users_prices_get_no_premium(model, connect, tier, settings):
    plain, tiered = (
        connect(name="gpt-5.4", **settings),
        connect(name="gpt-5.4", extra_body={"service_tier": tier}, **settings),
    )

    await plain.ask(question(), as_is)
    model.tier = tier
    await tiered.ask(question(), as_is)

    assert tiered.budget.spent == plain.budget.spent > 0


@pytest.mark.parametrize(("extra_body", "sent"), [({}, "default"), ({"service_tier": "auto"}, "auto")])
def test_openai_is_asked_for_the_standard_tier_unless_the_user_chooses(extra_body, sent):
    settings = Settings(extra_body=extra_body)

    transport = Transport(choose_endpoint(settings, {"OPENAI_API_KEY": "key"}), settings, None)

    assert transport.with_extras({}) == {"service_tier": sent}


def test_every_listed_model_above_the_estimate_keeps_its_price_under_an_alias():
    from genai_prices.data_snapshot import get_snapshot

    makers = [host for host in get_snapshot().providers if host.id in ("openai", "anthropic", "openrouter")]
    listed = {entry.id: _from_entry(entry) for host in makers for entry in host.models if ":" not in entry.id}
    costly = {name: p.tiers[-1] for name, p in listed.items() if p and p.tiers[-1].output > 75}
    costly["claude-mythos-preview"] = Rates.flat(27.5, 137.5)

    assert len(costly) > 10
    for name, price in costly.items():
        short = name.rpartition("/")[2]
        for alias in (f"azure/eu/{short}", f"Team_{short.upper().replace('-', '_')}_eastus"):
            prompt, output, _ = rates(alias, "http://10.0.0.7/v1")
            assert (prompt >= price.input, output >= price.output) == (True, True), alias


@pytest.mark.parametrize(
    ("name", "serves", "price", "fee"),
    [
        ("prod-gpt55pro", None, (30, 180), 0),
        ("reviewer", "gpt-99-pro", (30, 180), 0),
        ("azure/eu/gpt-5.2-pro", None, (23.1, 184.8), 0),
        ("us-gov.anthropic.claude-sonnet-5", None, (2.4, 12), 0),
        ("azure/us-gov/gpt-4.1", None, (2.75, 11), 0),
        ("openai/o3", None, (10, 40), 0),  # Its price before the maker cut it.
        ("acme/xai.grok-4-fast", "grok-4-fast", (5, 25), 0),
        ("gpt-4o-search-preview", None, (2.5, 10), 0.035),
    ],
)
async def test_an_alias_a_region_a_reseller_or_a_search_fee_keeps_to_the_cap(model, connect, name, serves, price, fee):
    model.price, model.serves = price, serves
    model.will(Say("short"))
    model.always(with_all_it_may)
    client = connect(name=name, max_cost_usd=2)

    await spend_it_all(client)

    assert 0 < model.billed + fee * len(model.requests) <= client.budget.spent + 1e-9 <= 2 + 1e-8


@pytest.mark.parametrize(
    ("url", "name", "is_exact"),
    [
        ("https://api.anthropic.com/v1", "claude-sonnet-4-5-20250929", True),
        ("https://api.groq.com/openai/v1", "openai/gpt-oss-120b", True),
        ("https://api.mistral.ai/v1", "mistral-medium", False),  # It moves on to newer models.
        ("https://api.deepseek.com", "deepseek-v4-pro-2", False),  # The table matches the start of this name.
        ("https://bedrock-runtime.eu-west-2.amazonaws.com", "amazon.nova-pro-v1:0", False),
        ("https://europe-west1-aiplatform.googleapis.com/v1", "gemini-4-hydrogen", False),
        ("https://gateway.example/v1", "claude-sonnet-5-6", False),
    ],
)
def test_only_the_listed_name_at_a_host_with_one_price_counts_with_no_margin(url, name, is_exact):
    pricing = pricing_for(Endpoint(provider="compatible", url=url, model=name), name, Settings())

    assert (pricing.guessed, pricing.margin == 1) == (False, is_exact)


def test_a_price_that_changes_through_the_day_counts_at_its_highest():
    from genai_prices.data_snapshot import get_snapshot

    hours = [datetime.now(UTC).replace(hour=hour) for hour in range(24)]
    entries = [entry for host in get_snapshot().providers if host.id == "deepseek" for entry in host.models]
    by_hour = [(entry, {float(entry.get_prices(hour).output_mtok) for hour in hours}) for entry in entries]

    assert any(len(prices) > 1 for _, prices in by_hour)
    assert all(_from_entry(entry).tiers[0].output == max(prices) for entry, prices in by_hour)


def test_a_listed_fee_for_each_request_is_reserved_and_charged():
    endpoint = Endpoint(provider="compatible", url="https://api.perplexity.ai", model="sonar-pro")

    pricing = pricing_for(endpoint, endpoint.model, Settings())

    assert pricing.worst_cost(0, 0) == pricing.cost(TokenUsage()) > 0.005
    assert not pricing.guessed


async def test_a_new_model_of_a_dear_family_that_tells_nothing_keeps_to_the_cap(model, connect):
    model.price = (30, 180)
    model.always(with_all_it_may)
    client = connect(name="gpt-99-pro")

    await spend_it_all(client)

    assert 0 < model.billed <= 5
    assert {attempt.usd for attempt in client.budget.attempts} == {None}


@pytest.mark.parametrize(("header", "usd"), [("0.42", 0.42), ("0.0", None), ("None", None), ("nan", None)])
async def test_litellm_tells_the_cost_in_a_header(model, connect, header, usd):
    reply = {"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
    model.will(Raw(reply, headers={"X-LiteLLM-Response-Cost": header}))
    client = connect()

    await client.ask(question(), as_is)

    assert client.budget.attempts[0].usd == usd


@pytest.mark.parametrize(
    "name",
    ["claude-opus-4-1", "vertex_ai/claude-opus-4-1@20250805", "bedrock/us.anthropic.claude-opus-4-1-20250805-v1:0"],
)
def test_a_gateways_name_for_a_closed_model_finds_the_makers_price(name):
    assert rates(name) == rates(name, "http://localhost:4000") == (15, 75, False)


@pytest.mark.parametrize("url", ["https://gateway.example/v1", "http://10.0.0.7/v1", "https://openrouter.ai/api/v1"])
def test_an_unlisted_model_has_the_dear_estimate_everywhere_unless_its_family_is_dearer(url):
    assert rates("team-reviewer", url) == rates("claude-sonnet-99", url) == (15, 75, True) < rates("gpt-99-pro", url)
    assert rates("gpt-oss-999b", url) == (15, 75, True)


async def test_a_paid_model_behind_an_alias_on_a_private_address_keeps_to_the_cap(model, connect):
    model.price = (15, 75)
    model.always(with_all_it_may)

    await spend_it_all(connect(name="reviewer"))

    assert 3 < model.billed <= 5


async def test_a_bill_above_the_users_prices_raises_what_later_calls_reserve(model, connect):
    model.price, model.tells_price = (10, 50), True
    model.will(Say("short"))
    model.always(with_all_it_may)
    client = connect(input_price=1, output_price=5, max_cost_usd=3, max_parallel_requests=1)

    await spend_it_all(client)

    assert 2 < model.billed <= 3


def test_a_usual_review_by_a_model_of_unknown_price_has_room(connect):
    assert connect(name="team-reviewer", url="https://gateway.example/v1").prompt_room() > 150_000


@pytest.mark.parametrize("variable", [vendor.key_variable for vendor in VENDORS])
def test_every_default_model_has_a_listed_price_and_window(variable):
    endpoint = choose_endpoint(Settings(), {variable: "key"})

    pricing = pricing_for(endpoint, endpoint.model, Settings())

    assert not pricing.guessed
    assert pricing.window >= 200_000
    assert pricing.cost(TokenUsage(50_000, cached=40_000)) < pricing.cost(TokenUsage(50_000)) / 2


def test_the_listed_price_agrees_with_the_table_in_every_tier():
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    endpoint = choose_endpoint(Settings(), {"OPENAI_API_KEY": "key"})
    for prompt in (1000, 500_000):
        usage = Tokens(input_tokens=prompt, output_tokens=700, cache_read_tokens=500)
        expected = float(calc_price(usage, "gpt-5.4", provider_id="openai").total_price)
        assert pricing_for(endpoint, "gpt-5.4", Settings()).cost(TokenUsage(prompt, 700, 500)) == pytest.approx(
            expected
        )


def test_the_price_table_loads_once_a_day_and_never_for_a_local_model():
    code = """if True:
        import sys
        from nitless.config.settings import Settings
        from nitless.llm.endpoint import Endpoint
        from nitless.llm.price_list import pricing_for
        endpoint = Endpoint(provider="compatible", url="http://127.0.0.1/v1", model=sys.argv[1])
        print(pricing_for(endpoint, endpoint.model, Settings()).guessed, "genai_prices" in sys.modules)
    """
    names = ("qwen3:8b", "claude-sonnet-4-6", "claude-sonnet-4-6")

    seen = [subprocess.check_output([sys.executable, "-c", code, n], env=os.environ, text=True).split() for n in names]

    assert seen == [["True", "False"], ["False", "True"], ["False", "False"]]
