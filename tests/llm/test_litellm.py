"""The client through a real LiteLLM proxy to the fake model. LITELLM names the proxy's program."""

import json
import os
import subprocess
import time

import httpx2
import pytest

from nitless.core.errors import OverBudget
from nitless.llm.messages import Message
from tests.fakes.model import FakeModel, Say, findings
from tests.llm.conftest import READ, as_is, as_json, question
from tests.programs import free_port

pytestmark = [pytest.mark.opt_in, pytest.mark.timeout(900)]

KEY = "sk-canary-litellm-key"
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_TELEMETRY": "False",
    "DISABLE_ADMIN_UI": "True",
}
# The API that we speak, the model, and the route at which LiteLLM then calls the fake.
CASES = [
    ("compatible", "gpt-4.1", "/v1/chat/completions"),
    ("compatible", "claude-sonnet-5-6", "/v1/messages"),
    ("anthropic", "claude-sonnet-5-6", "/v1/messages"),
    ("openai", "gpt-6.2-sol", "/v1/responses"),
]


@pytest.fixture(scope="module")
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture(scope="module")
def url(model, tmp_path_factory):
    if not (program := os.environ.get("LITELLM")):
        pytest.skip("set LITELLM to the `litellm` program of an environment that has litellm[proxy]")
    folder, port, models = tmp_path_factory.mktemp("litellm"), free_port(), []
    for name in {name for _, name, _ in CASES}:
        maker, base = ("anthropic", model.url.removesuffix("/v1")) if "claude" in name else ("openai", model.url)
        upstream = {"model": f"{maker}/{name}", "api_base": base, "api_key": model.key}
        models.append({"model_name": name, "litellm_params": upstream})
    prices = {"input_cost_per_token": 150e-6, "output_cost_per_token": 600e-6}
    upstream = {"model": "openai/gpt-4.1", "api_base": model.url, "api_key": model.key}
    models.append({"model_name": "reviewer", "litellm_params": upstream | prices})
    settings = {"telemetry": False, "include_cost_in_streaming_usage": True}
    config = {"model_list": models, "litellm_settings": settings, "general_settings": {"master_key": KEY}}
    (folder / "config.yaml").write_text(json.dumps(config | {"router_settings": {"num_retries": 0}}))
    command = [program, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, env=OFFLINE | {"HOME": str(folder)}) as server:
        try:
            while not is_ready(port):
                assert server.poll() is None, "LiteLLM stopped"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_ready(port):
    try:
        return httpx2.get(f"http://127.0.0.1:{port}/health/liveliness", timeout=60).is_success
    except httpx2.ConnectError:
        return False


@pytest.mark.parametrize(("provider", "name", "route"), CASES)
async def test_a_streamed_tool_loop_passes_through(model, connect, url, provider, name, route):
    model.requests.clear()
    thinking = None if name == "gpt-4.1" else "Hm."
    model.will(Say(calls=(("read_file", {"path": "a.py"}),), thinking=thinking), findings("a"))
    client, text = connect(provider, name, url=url, key=KEY), f"{provider} " * 2000

    asked = (await client.ask(question(text, tools=(READ,)), as_is)).message
    result = Message("tool", "x = 1", call_id=asked.calls[0].id)
    assert await client.ask(question(text, asked, result, tools=(READ,)), as_json) == ["a"]

    assert json.loads(asked.calls[0].arguments) == {"path": "a.py"}
    assert [(seen.path.partition("?")[0], seen.body["stream"]) for seen in model.requests] == [(route, True)] * 2
    assert model.requests[1].tool_results == ["x = 1"]
    assert ("signed" in json.dumps(model.requests[1].body)) == bool(thinking)
    first, second = client.budget.attempts
    assert (first.result, second.result, first.usd > 0) == ("ok", "ok", True)
    assert name == "gpt-4.1" or second.cached_tokens > 3000


@pytest.mark.parametrize(("provider", "name", "route"), CASES)
async def test_a_stream_that_ends_early_behind_the_proxy_is_no_answer(model, connect, url, provider, name, route):
    model.will(Say("I have changed the", breaks="ends"))
    model.always("The whole answer.")
    client = connect(provider, name, url=url, key=KEY)

    reply = await client.ask(question(tools=(READ,), schema=None), as_is)

    assert reply.message.text == "The whole answer."
    assert client.budget.spent > 0


async def test_an_alias_for_a_dear_model_keeps_to_the_cap_from_the_first_call(model, connect, url, monkeypatch):
    monkeypatch.setattr(model, "price", (150, 600))
    model.always(lambda seen: Say("more", completion_tokens=seen.output_limit))
    client = connect(name="reviewer", url=url, key=KEY)

    with pytest.raises(OverBudget):
        for _ in range(10):
            await client.ask(question(), as_is)

    assert 2 < model.billed <= client.budget.spent + 1e-9 <= 5 + 1e-8
