"""What current Claude, GPT and DeepSeek models refuse, and what they cache."""

import json
from itertools import pairwise

import msgspec
import pytest
from msgspec.structs import replace

from nitless.config.settings import Settings
from nitless.core.errors import ModelError
from nitless.llm.endpoint import VENDORS, choose_endpoint
from nitless.llm.messages import Message, ModelRequest, Tool
from nitless.llm.price_list import listed_pricing
from nitless.llm.token_bound import most_tokens
from tests.fakes.model import Say, calls, error, findings
from tests.llm.conftest import READ, as_is, as_json, question

CLAUDES = [("anthropic", "claude-sonnet-5-6"), ("openrouter", "anthropic/claude-sonnet-5.6")]
SHELL = Tool("shell", "Run a command.", {"type": "object"})
THINK_AND_READ = Say(calls=(("read_file", {"path": "a.py"}),), thinking="Hm.")


async def step(client, history, system="Work.", tools=(READ, SHELL), result="x = 1"):
    """One step of a session. The history is saved and loaded in between."""
    messages = (Message("system", system, cache=True), *history)
    message = (await client.ask(ModelRequest(purpose="turn", messages=messages, tools=tools), as_is)).message
    history += [message, *(Message("tool", result, call_id=call.id) for call in message.calls)]
    history[:] = msgspec.json.decode(msgspec.json.encode(history), type=list[Message])


def thoughts_sent(model):
    return [json.dumps(seen.body).count('"signature"') for seen in model.requests]


@pytest.mark.parametrize(("provider", "name"), CLAUDES)
async def test_thinking_goes_back_only_while_all_before_it_is_unchanged(model, connect, provider, name):
    model.always(THINK_AND_READ)
    client, history = connect(provider, name), [Message("user", "The issue."), Message("user", "Fix it.")]

    for _ in range(3):
        await step(client, history)
    for _ in range(2):
        await step(client, history, tools=(READ,))  # A guest asks.
    await step(client, history)
    for _ in range(2):
        await step(client, history, system="The pull request is open.")
    history[-3] = replace(history[-3], text="[Left out for length]")
    await step(client, history, system="The pull request is open.")

    assert thoughts_sent(model) == [0, 1, 2, 0, 1, 3, 0, 1, 1]


@pytest.mark.parametrize(("provider", "name"), CLAUDES)
async def test_a_history_that_the_first_release_saved_goes_on(model, connect, provider, name):
    model.always(THINK_AND_READ)
    client, history = connect(provider, name), [Message("user", "Fix it.")]
    await step(client, history)
    history[1] = replace(history[1], reasoning={"model": name, "data": history[1].reasoning["data"]})

    for _ in range(2):
        await step(client, history, system="Another prompt.")

    assert thoughts_sent(model) == [0, 0, 1]


async def test_thinking_after_a_corrected_request_is_not_sent_without_the_correction(model, connect):
    model.will("Looks fine!", THINK_AND_READ)
    client, request = connect(*CLAUDES[0]), question(tools=(READ,))

    asked = await client.ask(request, lambda reply: reply.message if reply.message.calls else as_json(reply))
    result = Message("tool", "x = 1", call_id=asked.calls[0].id)
    await client.ask(replace(request, messages=(*request.messages, asked, result)), as_json)

    assert thoughts_sent(model) == [0, 0, 0]


async def test_claude_behind_an_alias_and_a_gateway_that_rewrites_requests_is_learned_for_free(model, connect):
    model.serves = "claude-opus-5-5"
    model.always(THINK_AND_READ)
    client, history = connect("anthropic", "alias"), [Message("user", "Fix it.")]

    for system in ("One.", "Two.", "Two."):
        await step(client, history, system)
    model.will(error(400, "The block is bound to a different conversation."))
    await step(client, history, "Two.")

    assert thoughts_sent(model) == [0, 1, 0, 1, 2, 0]
    assert [row.result for row in client.budget.attempts] == ["ok"] * 4


@pytest.mark.parametrize(
    ("provider", "name"),
    [
        *CLAUDES,
        ("compatible", "claude-sonnet-5-6"),
        ("openai", "gpt-6.2-sol"),
        ("openrouter", "openai/gpt-6.2-sol"),
        ("compatible", "gpt-6.2-sol"),
    ],
)
async def test_each_step_reads_all_of_the_step_before_from_the_cache(model, connect, provider, name):
    model.always(Say(calls=THINK_AND_READ.calls * 12, thinking="Hm."))  # More blocks than Claude looks back over.
    client, history = connect(provider, name), [Message("user", "word " * 4000)]

    for _ in range(4):
        await step(client, history, result="line " * 200)

    for before, after in pairwise(client.budget.attempts):
        assert after.cached_tokens > before.prompt_tokens * 0.99


async def test_claude_is_forbidden_more_calls_only_if_it_ignores_the_request_to_answer(model, connect):
    model.will(calls("read_file", path="a.py"), calls("read_file", path="b.py"))
    client = connect(*CLAUDES[0])
    asked = (await client.ask(question(tools=(READ,)), as_is)).message
    later = asked, Message("tool", "x = 1", call_id=asked.calls[0].id), Message("user", "Answer now.")

    await client.ask(question("Review this change.", *later, tools=(READ,), must_answer=True), as_json)

    assert [seen.tools for seen in model.requests] == [["read_file"], ["read_file"], []]


async def test_an_older_gpt_gets_no_breakpoint_under_its_name_or_an_alias(model, connect):
    await connect("openai", "gpt-5.5").ask(question(tools=(READ,)), as_json)
    model.serves = "gpt-5.5"
    await connect("openai", "deployment").ask(question(tools=(READ,)), as_json)

    assert ["breakpoint" in json.dumps(seen.body) for seen in model.requests] == [False, True, False]


async def test_a_gpt_that_refuses_tools_on_chat_completions_keeps_them_at_responses(model, connect):
    model.serves = "gpt-6.2-sol"
    client, without_responses = connect(name="deployment"), connect(name="deployment")

    await client.ask(question(tools=(READ,)), as_json)
    model.will(error(404, "Resource not found"))
    await without_responses.ask(question(tools=(READ,)), as_json)

    sent = [(seen.path.rpartition("/")[2], bool(seen.tools)) for seen in model.requests]
    assert sent == [("completions", True), ("responses", True)] * 2 + [("completions", False)]
    assert client.notices() == []
    assert "refused tools for deployment" in without_responses.notices()[0]


async def test_deepseek_gets_all_reasoning_back_even_if_empty_or_never_given(model, connect):
    model.will(calls("read_file", path="a.py"), Say("Done.", thinking="Hm."))
    client, history = connect(name="deepseek-v4-pro"), [Message("user", "Fix it.")]
    for _ in range(2):
        await step(client, history)
    history += [Message("user", "More."), Message("assistant", "Another model said this."), Message("user", "Go.")]

    await step(client, history)

    sent = [
        [m.get("reasoning_content") for m in s.body["messages"] if m["role"] == "assistant"] for s in model.requests
    ]
    assert sent == [[], [""], ["", "Hm.", None], ["", "Hm.", ""]]


async def test_a_model_that_must_think_thinks_little_and_keeps_the_schema(model, connect):
    await connect("anthropic", "claude-opus-5-5", reasoning_effort="none").ask(question(), as_json)

    [_, second] = model.requests
    assert (second.body["output_config"]["effort"], "format" in second.body["output_config"]) == ("low", True)


async def test_a_key_of_several_workspaces_is_sent_with_one_or_the_error_says_how(model, connect):
    model.key = "identity-key"
    with pytest.raises(ModelError, match="set ANTHROPIC_WORKSPACE_ID"):
        await connect("anthropic", key=model.key).ask(question(), as_json)
    endpoint = choose_endpoint(Settings(), {"ANTHROPIC_API_KEY": model.key, "ANTHROPIC_WORKSPACE_ID": "wrkspc_1"})

    await connect("anthropic", key=model.key, workspace=endpoint.workspace).ask(question(), as_json)

    assert [seen.headers.get("anthropic-workspace-id") for seen in model.requests] == [None, "wrkspc_1"]


@pytest.mark.parametrize("vendor", VENDORS, ids=lambda vendor: vendor.provider)
async def test_a_default_model_has_a_listed_price_an_effort_and_room_to_think(model, connect, vendor):
    endpoint = choose_endpoint(Settings(), {vendor.key_variable: "key"})
    model.will(findings("a"))

    assert await connect(vendor.provider, endpoint.model).ask(question(), as_json) == ["a"]

    [seen] = model.requests
    assert not listed_pricing(endpoint, endpoint.model).guessed
    assert (seen.output_limit, 'effort": "medium"' in json.dumps(seen.body)) == (32_000, True)


async def test_the_cap_holds_for_a_denser_tokenizer_and_for_reasoning_that_goes_back(model, connect):
    code = "total = price * amount\n" * 6000
    tokens = most_tokens(code.encode(), "claude-sonnet-4-6") * 13 // 10
    model.will(Say(calls=THINK_AND_READ.calls, thinking="Hm.", prompt_tokens=tokens, completion_tokens=20_000))
    model.always(lambda seen: Say("Done.", prompt_tokens=tokens + 20_000, completion_tokens=seen.output_limit))
    client = connect(*CLAUDES[0], input_price=10, output_price=10, max_cost_usd=1.9)
    history = [Message("user", code)]

    for _ in range(2):
        await step(client, history)

    assert 1.85 < client.budget.spent <= 1.9
