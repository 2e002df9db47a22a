"""`nitless explain`: the events that the service received for a pull request or an issue, and what it did."""

import asyncio
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nitless.cli.serve import config_option, server_extra
from nitless.core.errors import UsageError
from nitless.core.events import Topic
from nitless.core.reason import Reason
from nitless.core.report import Usage
from nitless.core.text import count, printable, squeeze
from nitless.forges.connect import parse_pull_url, parse_repo_url, web_address
from nitless.publish.wording import dollars
from nitless.service.config import Config, load_config

if TYPE_CHECKING:
    from nitless.store.event_log import EventSummary
    from nitless.store.reviews import ReviewRow

_ISSUE_PAGE = re.compile(r"(?P<repo>.+?)(?:/-)?/(?:issues|work_items)/(?P<number>[0-9]{1,9})(?:/\w+)?")
_NO_RELEVANT_EVENTS = "No event here asked anything of nitless. To list them, pass --all."
_NO_EVENTS = (
    "No event has come for it. Look at the webhook's recent deliveries on the forge: "
    "401 is a wrong secret, 404 a wrong address, and none at all a missing event or installation."
)


@click.command("explain")
@click.argument("url", metavar="PR_OR_ISSUE_URL")
@config_option
@click.option("--all", "everything", is_flag=True, help="List the events that concerned nobody, too.")
def command(url: str, config_file: Path | None, everything: bool) -> None:
    """Say why a pull request or an issue did or did not get an answer. Run it with the service's variables."""
    asyncio.run(_explain(url, load_config(config_file, dict(os.environ)), everything=everything))


async def _explain(url: str, config: Config, *, everything: bool) -> None:
    with server_extra():
        from nitless.cli.deployment import require_service
        from nitless.store import event_log, reviews, spend

    service = await require_service(config)
    topic = _topic_at(url, service.config)
    ref, events = topic.pull, await service.store.read(event_log.recent_events, topic)
    known = {review.id: review for review in await service.store.read(reviews.page, reviews.of_pull(ref), limit=None)}
    repo_config = await service.repo_config(ref.repo)
    scope = "in scope" if repo_config.in_scope else "out of scope"
    _print(f"{ref.repo.name}#{ref.number} is {scope}, in mode {repo_config.policy.mode}.")
    shown = [event for event in events if everything or not event.decision or event.decision.reason != "nothing_to_do"]
    if not shown:
        _print(_NO_RELEVANT_EVENTS if events else _NO_EVENTS)
    for event in shown:
        decision = event.decision
        _print(_event_line(event))
        _print(str(Reason(decision.reason, decision.detail)) if decision else "not yet decided", 2)
        if decision and (review := known.get(decision.review_id or 0)) and review.event_id == event.event_id:
            _print(_review_line(review, Usage.of(await service.store.read(spend.attempts_of, review.key))), 2)


def _topic_at(url: str, config: Config) -> Topic:
    address = web_address(url, "The address")
    if issue := _ISSUE_PAGE.fullmatch(address):
        repo = config.repo_at(issue["repo"]) or parse_repo_url(issue["repo"], config.env)[1]
        return Topic(repo=repo, number=int(issue["number"]), is_pull=False)
    try:
        ref = config.pull_at(url) or parse_pull_url(url, config.env)[1]
    except UsageError:
        raise UsageError(f"{address} is neither a pull request nor an issue. Copy its page's address.") from None
    return Topic(repo=ref.repo, number=ref.number, is_pull=True)


def _event_line(event: "EventSummary") -> str:
    by, head = f" by {event.actor}" if event.actor else "", f" at {event.head[:10]}" if event.head else ""
    at = datetime.fromtimestamp(event.received_at, UTC)
    return f"{at:%Y-%m-%d %H:%M:%S} UTC {event.kind.replace('_', ' ')}{by}{head}"


def _review_line(review: "ReviewRow", usage: Usage) -> str:
    facts: list[str] = [review.state]
    if review.finished_at:
        facts += [count(review.findings, "new finding")] if review.state in ("complete", "partial") else []
        cost = "cost unknown" if usage.calls and usage.usd is None else dollars(usage.usd or 0)
        facts += [cost, f"{review.finished_at - review.created_at:.0f} s", review.model or ""]
    return f"review {review.id}: {', '.join(filter(None, facts))}. {review.reason or ''}"


def _print(text: str, indent: int = 0) -> None:
    click.echo(" " * indent + squeeze(printable(text)))
