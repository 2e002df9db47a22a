"""Start the operator's stored prompts on the events that they name."""

import sqlalchemy as sa

from nitless.agent.delivery import topic_for
from nitless.config.sessions import Automation, SessionSettings
from nitless.core import events
from nitless.core.events import Topic
from nitless.core.pulls import Pull, PullRef
from nitless.core.sessions import FORGE, Prompt, Session, Speaker
from nitless.core.text import clip
from nitless.forges.protocols import Forge
from nitless.policy.automations import AutomationFacts, automations_for, text_of, unmet_condition
from nitless.policy.session_access import is_from_a_session
from nitless.policy.triggers import RepoConfig, is_me, same_commit
from nitless.service.sessions.queueing import SessionDeps, find_or_start, submit, why_sessions_off
from nitless.service.state import Service
from nitless.store import sessions
from nitless.store.event_log import Decision, StoredEvent

_MAX_EVENT_CHARS = 30_000
_RECENT_PULLS = 50


async def run_automations(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    event = stored.event
    automations = automations_for(repo_config.of(SessionSettings).automations, event)
    if not automations or not isinstance(event, events.TopicEvent | events.CiFailed):
        return None
    if skip := why_sessions_off(repo_config, needs_scope=False):
        return Decision(skip.code, skip.message)
    forge, repo = service.forge(stored.site), event.repo if isinstance(event, events.CiFailed) else event.topic.repo
    is_ours = is_me(event.actor, await forge.me())
    if is_ours and not isinstance(event, events.CiFailed):  # CI that fails on our own push still counts.
        return Decision("own_event", "What nitless does itself starts no automation.")
    pull, branch = await _pull_of(forge, event), ""
    if isinstance(event, events.CiFailed):
        branch = event.branch
        if pull and not same_commit(pull.head, event.commit):
            return Decision("superseded", "The pull request has moved on since that run.")
        if not (pull or branch):
            return Decision("no_branch", "The run belongs to no branch or open pull request of this repository.")
    if pull:
        branch = "" if pull.from_fork else pull.head_branch
    facts = AutomationFacts(
        actor_can_write=is_ours or (not event.actor.is_bot and await forge.can_write(repo, event.actor.login)),
        branch=branch,
        labels=pull.labels if pull else await _labels(forge, event, automations),
    )
    deps, decisions = SessionDeps.of(service, stored.site, repo_config), []
    for automation in automations:
        if unmet := unmet_condition(automation, event, facts):
            decisions.append(Decision("condition_not_met", f"{automation.name}: `{unmet}` does not hold."))
        else:
            decisions.append(await service.store.write(_start, deps, stored.id, event, pull, automation))
    return max(decisions, key=lambda decision: decision.acted)


async def _pull_of(forge: Forge, event: events.TopicEvent | events.CiFailed) -> Pull | None:
    if not isinstance(event, events.CiFailed):
        return await forge.pull(event.topic.pull) if event.topic.is_pull else None
    if event.pulls:
        return await forge.pull(PullRef(event.repo, event.pulls[0]))
    recent = await forge.recent_pulls(event.repo, _RECENT_PULLS)  # Not every forge names a run's pull requests.
    at_commit = [pull for pull in recent if same_commit(pull.head, event.commit)]
    # CI may fail on an older commit of a session's branch. That must not start a second session with its own budget.
    moved_on = [pull for pull in recent if pull.head_branch == event.branch and is_from_a_session(pull)]
    return next((pull for pull in (*at_commit, *moved_on) if pull.is_open), None)


async def _labels(
    forge: Forge, event: events.TopicEvent | events.CiFailed, automations: list[Automation]
) -> tuple[str, ...]:
    if isinstance(event, events.CiFailed) or not any(automation.labels for automation in automations):
        return ()
    return (await forge.issue(event.topic)).labels


def _start(
    db: sa.Connection,
    deps: SessionDeps,
    event_id: int,
    event: events.TopicEvent | events.CiFailed,
    pull: Pull | None,
    automation: Automation,
) -> Decision:
    speaker, about = Speaker(f"automation {automation.name}"), f"{event.kind} by {event.actor.login}"
    topic: Topic | None
    if isinstance(event, events.CiFailed):
        topic = topic_for(pull) if pull else None
        title = topic.title if topic else f"Fix {event.name} on {event.branch}"
        new = Session(repo=event.repo, topic=topic, title=title, started_by=speaker, start_branch=event.branch)
        place = sessions.topic_key(topic) if topic else sessions.branch_key(event.repo, event.branch)
        about, url = f"{about}, at commit {event.commit} of {event.branch}: {event.url}", event.url
        key = f"{place} run {event.commit} {event.name}"  # A rerun on the same commit starts nothing.
    else:
        topic, url = event.topic, event.topic.url
        new = Session(repo=topic.repo, topic=topic, title=topic.title, started_by=speaker)
        place = sessions.topic_key(topic)
        key = f"{place} label" if isinstance(event, events.Labelled) and not event.added else f"event {event_id}"
    data = clip(f"{about}\n\n{text_of(event)}", _MAX_EVENT_CHARS)
    prompt = Prompt(kind="automation", text=automation.prompt, speaker=speaker, topic=topic, data=data, url=url)
    session = find_or_start(db, deps, new, FORGE, place)
    result = submit(db, deps, session, prompt, clip(f"automation {automation.name} {key}", 600))
    reason = "automation_started" if result.accepted else result.reason
    return Decision(reason, f"{automation.name}: {result.text}", result.accepted)
