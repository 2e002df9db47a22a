import subprocess
import sys

import pytest

from nitless.config.settings import Settings
from nitless.core.errors import UsageError
from nitless.llm.endpoint import choose_endpoint

KEYS = {"OPENROUTER_API_KEY": "router-key", "ANTHROPIC_API_KEY": "claude-key", "OPENAI_API_KEY": "gpt-key"}


def choose(env=KEYS, **settings):
    return choose_endpoint(Settings(**settings), env)


@pytest.mark.parametrize(
    ("variable", "host", "name"),
    [
        ("OPENROUTER_API_KEY", "openrouter.ai", "anthropic/claude-sonnet-5.6"),
        ("ANTHROPIC_API_KEY", "api.anthropic.com", "claude-sonnet-5-6"),
        ("OPENAI_API_KEY", "api.openai.com", "gpt-6.2-sol"),
        ("GEMINI_API_KEY", "generativelanguage.googleapis.com", "gemini-4-hydrogen"),
    ],
)
def test_one_key_is_enough(variable, host, name):
    endpoint = choose(dict.fromkeys(KEYS, "") | {variable: " pasted-key\r\n"})

    assert (endpoint.host, endpoint.model, endpoint.key) == (host, name, "pasted-key")
    assert "pasted" not in repr(endpoint)


@pytest.mark.parametrize(
    ("name", "key"),
    [(None, "router-key"), ("openai/gpt-5.5", "router-key"), ("claude-opus-4-6", "claude-key"), ("o3", "gpt-key")],
)
def test_with_several_keys_the_models_name_decides(name, key):
    assert choose(model=name).key == key


@pytest.mark.parametrize("settings", [{}, {"model": "gpt-5.5"}, {"base_url": "https://openrouter.ai/api/v1"}])
def test_a_run_that_lost_its_secrets_has_no_model(settings):
    assert choose({"OPENROUTER_API_KEY": ""}, **settings) is None


@pytest.mark.parametrize(
    "url",
    ["http://localhost:11434/v1", "https://api.openai.com.example.invalid/v1", "https://openrouter.ai:8443/api/v1"],
)
def test_a_providers_key_never_goes_to_another_host(url):
    assert choose(base_url=url, model="m").key is None


def test_a_providers_own_address_takes_its_key_and_default_model():
    endpoint = choose(base_url="https://API.anthropic.com")

    assert (endpoint.provider, endpoint.key, endpoint.model) == ("anthropic", "claude-key", "claude-sonnet-5-6")
    assert endpoint.address("/messages").endswith(".com/v1/messages")


@pytest.mark.parametrize(
    ("typed", "provider", "url"),
    [
        (" http://box/v1/ ", "compatible", "http://box/v1"),
        ("http://box/v1/chat/completions?api-version=1", "compatible", "http://box/v1?api-version=1"),
        ("http://box/v1/messages", "anthropic", "http://box/v1"),
        ("http://box/v1/responses/", "openai", "http://box/v1"),
    ],
)
def test_an_address_may_be_pasted_with_its_route(typed, provider, url):
    endpoint = choose(base_url=typed, model="m", api_key="own")

    assert (endpoint.provider, endpoint.url, endpoint.key) == (provider, url, "own")


@pytest.mark.parametrize(
    ("settings", "env", "hint"),
    [
        ({"base_url": "http://box/v1"}, {}, "set NITLESS_MODEL"),
        ({"api_key": "canary"}, KEYS, "without NITLESS_BASE_URL"),
        ({"base_url": "localhost:11434", "model": "m"}, {}, "write it like"),
        ({"base_url": "http://box:port/v1", "model": "m"}, {}, "write it like"),
        ({"base_url": "http://[::1/v1", "model": "m"}, {}, "write it like"),
        ({"base_url": "https://me:canary@box/v1", "model": "m"}, {}, "holds a login"),
        ({"base_url": "http://api.openai.com/v1"}, KEYS, "unencrypted"),
        ({}, {"OPENAI_API_KEY": "canary\nrest"}, "copy the key again"),
        ({}, {"OPENAI_API_KEY": "canary", "OPENAI_BASE_URL": "https://box/v1"}, "not meant for api.openai.com"),
        ({"extra_headers": {"X-Key": "canary\r\nHost: x"}}, KEYS, "extra_headers"),
    ],
)
def test_a_half_set_or_malformed_value_gets_a_hint(settings, env, hint):
    with pytest.raises(UsageError, match=hint) as raised:
        choose(env, **settings)

    assert "canary" not in str(raised.value)


def test_openrouters_name_for_a_model_works_at_its_maker():
    anthropic, openai, router = choose(model="claude-x"), choose(model="gpt-x"), choose()

    assert anthropic.own_name("anthropic/claude-sonnet-4.6") == "claude-sonnet-4-6"
    assert openai.own_name("openai/gpt-5.5") == "gpt-5.5"
    assert router.own_name("anthropic/claude-sonnet-4.6") == "anthropic/claude-sonnet-4.6"


def test_choosing_loads_no_http_library():
    code = "import sys, nitless.llm.endpoint; sys.exit('httpx2' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
