"""`nitless explain`: what the service heard about a pull request, and what it did."""

import asyncio
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nitless.cli.serve import config_option, server_extra
from nitless.core.errors import UsageError
from nitless.core.events import Topic
from nitless.core.pulls import PullRef
from nitless.core.text import count, printable, squeeze
from nitless.forges.connect import parse_pull_url
from nitless.jobs.config import Config, load_config
from nitless.net.client import new_client

if TYPE_CHECKING:
    from nitless.store.reviews import Review
    from nitless.store.trail import Step

_NEVER_HEARD = (
    "No event has come for it. Look at the webhook's recent deliveries on the forge: "
    "401 is a wrong secret, 404 a wrong address, and none at all a missing event or installation."
)


@click.command("explain")
@click.argument("url", metavar="PR_URL")
@config_option
@click.option("--all", "everything", is_flag=True, help="List the events that concerned nobody, too.")
def command(url: str, config_file: Path | None, everything: bool) -> None:
    """Say why a pull request was or was not reviewed. Run it with the service's variables."""
    asyncio.run(_explain(url, load_config(config_file, dict(os.environ)), everything=everything))


async def _explain(url: str, config: Config, *, everything: bool) -> None:
    with server_extra():
        from nitless.cli.deployment import existing_service
        from nitless.store import reviews, trail

    async with new_client() as http:
        service = await existing_service(config, http)
    if service is None:
        raise UsageError("No service has run here. Use the NITLESS_DATA_DIR or NITLESS_DATABASE_URL of the service.")
    ref = _pull_ref(url, service.config)
    steps = await service.store.read(trail.steps, Topic(repo=ref.repo, number=ref.number, is_pull=True))
    known = {review.id: review for review in await service.store.read(reviews.page, reviews.of_pull(ref), limit=None)}
    rules = await service.rules(ref.repo)
    _say(f"{ref.repo.name}#{ref.number} is {'in' if rules.in_scope else 'out of'} scope, in mode {rules.policy.mode}.")
    if not steps:
        _say(_NEVER_HEARD)
    for step in steps:
        decision = step.decision
        if everything or not decision or decision.reason != "nothing_to_do":
            _say(_event_line(step))
            _say(f"{decision.reason}: {decision.detail}".removesuffix(": ") if decision else "not yet decided", 2)
            if decision and (review := known.get(decision.review_id or 0)) and review.event_id == step.event_id:
                _say(_review_line(review), 2)


def _pull_ref(url: str, config: Config) -> PullRef:
    for forge in config.forges.values():
        with suppress(UsageError):
            if (ref := parse_pull_url(url, forge.env)[1]).repo.site == forge.site:
                return ref
    return parse_pull_url(url, config.env)[1]


def _event_line(step: "Step") -> str:
    by, head = f" by {step.actor}" if step.actor else "", f" at {step.head[:10]}" if step.head else ""
    return (
        f"{datetime.fromtimestamp(step.received_at, UTC):%Y-%m-%d %H:%M:%S} UTC {step.kind.replace('_', ' ')}{by}{head}"
    )


def _review_line(review: "Review") -> str:
    facts: list[str] = [review.state]
    if review.finished_at:
        facts += [count(review.findings, "new finding")] if review.state in ("complete", "partial") else []
        facts += [f"${review.usd:.4f}", f"{review.finished_at - review.created_at:.0f} s", review.model or ""]
    return f"review {review.id}: {', '.join(filter(None, facts))}. {review.reason or ''}"


def _say(text: str, indent: int = 0) -> None:
    click.echo(" " * indent + squeeze(printable(text)))
