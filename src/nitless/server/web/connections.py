"""Test the connections to the forges and the model, and show those that fail."""

import asyncio
import secrets

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace
from starlette.responses import Response

from nitless.config.settings import Settings
from nitless.core.errors import NitlessError, UsageError
from nitless.core.report import Attempt
from nitless.forges.connect import connect
from nitless.llm.client import ModelClient
from nitless.llm.endpoint import require_endpoint
from nitless.llm.messages import Message, ModelRequest
from nitless.net.retry import RetryPolicy
from nitless.server.web.request import PageRequest
from nitless.server.web.stored_env import with_field_names
from nitless.service.config import Config, ForgeConfig
from nitless.service.runtime.metering import DailyCapReached, SpendMeter, deployment_cap
from nitless.store import audit, deliveries
from nitless.store.overrides import EVERYWHERE
from nitless.store.schema import of_repo
from nitless.store.spend import DailyCaps, charges

FORGE_SECONDS, MODEL_SECONDS = 10, 90
TESTED = "tested"  # The audit log's action for a model that answered.
_NO_WAITING = RetryPolicy(longest_wait=0, sleep=lambda _: asyncio.sleep(0))


class ForgeStatus(msgspec.Struct, frozen=True):
    """The account that a forge's credentials sign in to, or why they do not, and how its webhook is doing."""

    webhook: deliveries.DeliveryStatus = deliveries.DeliveryStatus()
    login: str = ""
    problem: str = ""


async def check_forge(request: PageRequest, forge: ForgeConfig) -> ForgeStatus:
    """Uses a new client, since the service's own remembers its account and would not ask."""
    webhook = await request.store.read(deliveries.status, deliveries.webhook_id(forge.site, forge.webhook_secret))
    try:
        async with asyncio.timeout(FORGE_SECONDS):
            me = await connect(forge.kind, forge.site, forge.env, request.service.http, _NO_WAITING).me()
    except TimeoutError:
        return ForgeStatus(
            webhook, problem=f"{forge.site} did not answer within {FORGE_SECONDS} s. Check that it is up."
        )
    except NitlessError as error:
        return ForgeStatus(webhook, problem=with_field_names(request, str(error)))
    return ForgeStatus(webhook, login=me.login)


async def check_model(request: PageRequest, config: Config, settings: Settings) -> str:
    """Asks for one word, and returns a line for the audit log. A fallback would hide that the model is broken."""
    settings = replace(settings, fallback_model=None)
    endpoint = require_endpoint(settings, config.env)
    service, job = request.service, f"model test {secrets.token_hex(8)}"
    cap = await request.store.read(deployment_cap, service.config)
    meter = SpendMeter(service.store, service.vault, service.metrics, job, EVERYWHERE, DailyCaps(cap, cap))
    meter.limit_usd = settings.max_cost_usd
    client = ModelClient(endpoint, settings, meter, service.http)
    question = ModelRequest(purpose="doctor", messages=(Message("user", "Answer with the word: ready"),))
    try:
        async with asyncio.timeout(MODEL_SECONDS):
            await meter.run(client.ask(question, bool))
    except DailyCapReached as reached:
        raise UsageError(
            f"The test could cost ${reached.needs_usd:.2f}, which is more than is left of {reached} today. "
            "Raise that cap, or try again after 00:00 UTC."
        ) from None
    except (NitlessError, TimeoutError) as error:
        problem = str(error) or f"It did not answer within {MODEL_SECONDS} s."
        raise UsageError(f"The test of {endpoint.model} failed. {problem}") from error
    return f"the model: {endpoint.model} at {endpoint.host} answers"


def is_model_failing(db: sa.Connection) -> bool:
    """Whether the latest model call failed, and no test has passed since."""
    # Leave out model tests, which may have tried a key that is not in use.
    of_jobs = sa.select(charges).where(charges.c.is_settled, ~of_repo(charges, EVERYWHERE))
    call = db.execute(of_jobs.order_by(charges.c.made_at.desc()).limit(1)).first()
    if not call or msgspec.json.decode(call.attempt, type=Attempt).result not in ("error", "timeout"):
        return False
    return not audit.page(db, audit.audit.c.action == TESTED, audit.audit.c.at > call.made_at, before=None, limit=1)


async def show_problems(request: PageRequest) -> Response:
    """Loaded separately from the overview, which must not wait for a forge."""
    await request.service.reload()  # Another process may have stored a new secret.
    forges = list(request.service.config.forges.values())
    statuses = await asyncio.gather(*(check_forge(request, forge) for forge in forges))
    return request.render(
        "connection_problems.html",
        forges=zip(forges, statuses, strict=True),
        is_model_failing=await request.store.read(is_model_failing),
    )
