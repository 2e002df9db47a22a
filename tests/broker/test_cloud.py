"""Bedrock and Vertex AI with their own credentials, for a review and for a sandbox."""

import os

import pytest

from nitless.broker.model_route import ModelRoute
from nitless.broker.server import Broker
from nitless.config.loader import from_variables
from nitless.config.settings import Settings
from nitless.core.errors import UsageError
from nitless.llm.budget import Budget
from nitless.llm.endpoint import choose_endpoint
from tests.command import review_json, titles
from tests.fakes.clouds import AWS_SESSION, BEDROCK, BEDROCK_KEY, VERTEX
from tests.fakes.model import calls, finding, findings


@pytest.fixture
def ask(clouds, serve, http):
    """Sends a sandbox's request through the broker."""

    async def ask(variables, route="/messages"):
        settings = Settings(**from_variables(Settings, os.environ | variables), input_price=1, output_price=1)
        budget, endpoint = Budget(5), choose_endpoint(settings, os.environ | variables)
        client = await serve(Broker(model=ModelRoute(endpoint, settings, budget, http, "agent")))
        body = {"model": settings.model, "messages": [{"role": "user", "content": "Hello"}]}
        return await client.post(f"/model/v1{route}", json=body), budget.spent

    return ask


@pytest.mark.parametrize("variables", [BEDROCK, VERTEX], ids=["bedrock", "vertex"])
def test_a_review_looks_things_up_and_is_priced(clouds, model, work, variables):
    work.commit({"app.py": "total = 1\n"})
    work.write({"app.py": "total = 1 / 0\n"})
    model.will(calls("read_file", path="app.py"), findings(finding("app.py", 1, "total = 1 / 0", title="Crash")))

    report = review_json("--no-verify", cwd=work.path, env=variables)

    assert (report["status"], titles(report["findings"]), report["usage"]["usd"] > 0) == ("complete", ["Crash"], True)
    assert [(seen.model, seen.body["stream"]) for seen in model.requests] == [(variables["NITLESS_MODEL"], True)] * 2
    assert len(clouds.tokens) == (variables is VERTEX)


async def test_a_sandbox_reaches_each_kind_of_model_and_a_token_is_renewed(ask, clouds):
    clouds.token_seconds = 1
    for variables, route in [
        (BEDROCK, "/messages"),
        (BEDROCK | {"AWS_BEARER_TOKEN_BEDROCK": BEDROCK_KEY}, "/messages"),
        (BEDROCK | {"NITLESS_MODEL": "openai.gpt-oss-120b-1:0"}, "/chat/completions"),
        (VERTEX, "/messages"),
        (VERTEX | {"NITLESS_MODEL": "gemini-4-hydrogen"}, "/chat/completions"),
    ]:
        response, spent = await ask(variables, route)
        assert (response.status_code, spent > 0) == (200, True), response.text
    assert len(clouds.tokens) == 2


async def test_bad_credentials_cost_nothing_and_a_refusal_shows_no_token(ask, monkeypatch, model):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-dummy")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", os.environ["AWS_CONFIG_FILE"])

    (refused, on_aws), (missing, on_google) = await ask(BEDROCK), await ask(VERTEX)

    assert (refused.status_code, "does not match" in refused.text, AWS_SESSION in refused.text) == (403, True, False)
    assert (missing.status_code, "gcloud auth" in missing.text) == (401, True)
    assert (on_aws, on_google, model.requests) == (0, 0, [])


def test_with_no_credentials_a_review_says_what_to_set(clouds, work, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    work.commit({"app.py": "total = 1\n"})
    work.write({"app.py": "total = 2\n"})

    assert "set AWS_PROFILE" in review_json(cwd=work.path, env=BEDROCK, status=3)["reason"]


@pytest.mark.parametrize(
    ("name", "env", "url"),
    [
        ("bedrock", {"AWS_REGION": "eu-west-1"}, "bedrock-runtime.eu-west-1.amazonaws.com/anthropic/v1"),
        ("vertex", {"GOOGLE_CLOUD_LOCATION": "global"}, "aiplatform.googleapis.com/v1"),
        ("vertex", {"GOOGLE_CLOUD_LOCATION": "eu"}, "aiplatform.eu.rep.googleapis.com/v1"),
        ("vertex", {"CLOUD_ML_REGION": "us-east5"}, "us-east5-aiplatform.googleapis.com/v1"),
    ],
)
def test_the_region_gives_the_address_and_no_other_key_goes_there(name, env, url):
    settings = Settings(cloud=name, model="claude-sonnet-5-6")
    endpoint = choose_endpoint(settings, env | {"ANTHROPIC_API_KEY": "canary"})

    assert (endpoint.url, endpoint.key) == (f"https://{url}", None)
    for wrong in ({}, dict.fromkeys(env, "example.invalid/")):
        with pytest.raises(UsageError, match="region"):
            choose_endpoint(settings, wrong)
