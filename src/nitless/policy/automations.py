"""Match an event against the operator's automations. Only an automation's own fields decide."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from msgspec import Struct

from nitless.config.repo_patterns import repository_pattern
from nitless.config.sessions import Automation
from nitless.core import events
from nitless.core.pulls import RepoRef
from nitless.policy.access import is_listed
from nitless.policy.scope import covers


class AutomationFacts(Struct, frozen=True, kw_only=True):
    """What an automation's conditions need beyond the event. `branch` is a pull request's head."""

    actor_can_write: bool
    branch: str = ""
    labels: tuple[str, ...] = ()


def automations_for(automations: Iterable[Automation], event: events.Event) -> list[Automation]:
    repo = events.repo_of(event)
    if repo is None or (isinstance(event, events.Commented) and event.action != "created"):
        return []
    return [each for each in automations if each.event == event.kind and names_repository(each, repo)]


def names_repository(automation: Automation, repo: RepoRef) -> bool:
    is_on_site = (automation.site or repo.site).rstrip("/").lower() == repo.site.lower()
    return (
        automation.enabled and is_on_site and covers(repository_pattern(automation.repository, "repository"), repo.name)
    )


def unmet_condition(
    automation: Automation, event: events.TopicEvent | events.CiFailed, facts: AutomationFacts
) -> str | None:
    lists_changes = isinstance(event, events.Labelled) and (event.added or event.removed)
    labels = event.added if isinstance(event, events.Labelled) and lists_changes else facts.labels
    met = {
        "actor_can_write": facts.actor_can_write or not automation.actor_can_write,
        "actors": not automation.actors or is_listed(event.actor.login, automation.actors),
        "labels": not automation.labels or bool({*map(str.lower, labels)} & {*map(str.lower, automation.labels)}),
        "branches": not automation.branches or any(fnmatchcase(facts.branch, each) for each in automation.branches),
        "contains": not automation.contains or any(w.lower() in text_of(event).lower() for w in automation.contains),
    }
    return next((name for name, holds in met.items() if not holds), None)


def text_of(event: events.TopicEvent | events.CiFailed) -> str:
    match event:
        case events.CiFailed():
            return event.name
        case events.Commented():
            return event.comment.body
        case events.ReviewSubmitted():
            return event.body
        case events.IssueOpened() | events.PullOpened():
            return f"{event.topic.title}\n\n{event.body}"
        case _:
            return event.topic.title
