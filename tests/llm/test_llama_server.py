"""The client against a real llama-server. LLAMA_MODEL names a small chat model in GGUF form."""

import os
import subprocess
import time

import httpx2
import pytest

from nitless.core.errors import ContextOverflow, ModelError
from tests.llm.conftest import READ, as_is, as_json, question
from tests.programs import conda_prefix, free_port

pytestmark = [pytest.mark.opt_in, pytest.mark.timeout(1200)]

KEY = "canary-llama-key"
VERDICT = {
    "type": "object",
    "properties": {"findings": {"type": "array", "items": {"enum": ["crash", "leak"]}, "maxItems": 1}},
    "required": ["findings"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def url():
    if not (weights := os.environ.get("LLAMA_MODEL")):
        pytest.skip("set LLAMA_MODEL to a GGUF file, such as SmolLM2-135M-Instruct")
    program, port = conda_prefix("llama.cpp * cpu*") / "bin/llama-server", free_port()
    options = f"--host 127.0.0.1 --port {port} --api-key {KEY} -c 2048 -t 1 -np 1 --temp 0 --jinja".split()
    with subprocess.Popen([program, "-m", weights, *options], stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(port):
                assert server.poll() is None, "llama-server stopped"
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_ready(port):
    try:
        return httpx2.get(f"http://127.0.0.1:{port}/health").is_success
    except httpx2.ConnectError:
        return False


async def test_the_answer_follows_the_schema_with_or_without_tools(connect, url):
    client = connect(url=url, key=KEY, input_price=0, max_output_tokens=60)

    for tools in ((), (READ,)):
        found = await client.ask(question("What does `x = 1 / 0` do?", schema=VERDICT, tools=tools), as_json)
        assert found in ([], ["crash"], ["leak"])

    assert all(attempt.prompt_tokens and attempt.usd == 0 for attempt in client.budget.attempts)


async def test_a_cut_off_answer_is_marked(connect, url):
    reply = await connect(url=url, key=KEY, max_output_tokens=4).ask(question("Tell a long story.", schema=None), as_is)

    assert reply.cut_off


async def test_an_overflow_teaches_the_window(connect, url):
    client = connect(url=url, key=KEY, max_output_tokens=8)
    code = "def total(price, amount):\n    return price * amount\n" * 500

    with pytest.raises(ContextOverflow):
        await client.ask(question(code), as_is)
    reply = await client.ask(question(code[: client.prompt_room() * 4 - 300]), as_is)

    assert 1000 < client.prompt_room() < 2048
    assert not reply.prompt_cut


async def test_a_wrong_key_is_named(connect, url):
    with pytest.raises(ModelError, match="refused the key"):
        await connect(url=url, key="wrong").ask(question(), as_is)
