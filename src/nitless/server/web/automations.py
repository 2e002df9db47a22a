"""The pages for automations: stored prompts that events start. Those from the config file are read-only here."""

from collections.abc import Callable
from typing import get_args

import msgspec
import sqlalchemy as sa
from msgspec.structs import asdict, replace
from starlette.responses import Response

from nitless.config.loader import convert, declared_settings
from nitless.config.repo_patterns import repository_pattern
from nitless.config.sessions import Automation, EventKind
from nitless.core.errors import UsageError
from nitless.core.pulls import RepoRef
from nitless.policy.scope import covers
from nitless.server.web.request import PageError, PageRequest, not_found
from nitless.server.web.settings import chosen_site
from nitless.service.config import Config
from nitless.service.sessions.queueing import why_sessions_off
from nitless.store import audit, overrides
from nitless.store.database import lock
from nitless.store.overrides import EVERYWHERE

SETTING = "automations"
CONDITIONS = {
    "actors": ("Actors", "Only when one of these logins did it."),
    "labels": ("Labels", "Only with one of these labels."),
    "branches": ("Branches", "Only on a head branch that matches, such as release/*."),
    "contains": ("Words", "Only if the text holds one of these."),
}


async def show(request: PageRequest) -> Response:
    stored = _visible(request, await request.store.read(_stored))
    from_file = _visible(request, _from_file(request.service.config))
    blocked = [each for each in (*stored, *from_file) if await _are_sessions_off(request, each)]
    return request.render("automations.html", stored=stored, from_file=from_file, blocked=blocked)


async def edit(request: PageRequest) -> Response:
    if name := request.query("name"):
        automation = await _named(request, name)
        return _form(request, asdict(automation), automation)
    fields = declared_settings(Automation).items()
    blank = {name: "" if field.default is msgspec.NODEFAULT else field.default for name, field in fields}
    return _form(request, blank | {"event": "issue_opened", "site": chosen_site(request)})


async def save(request: PageRequest) -> Response:
    old = await _named(request, request.query("name")) if request.query("name") else None
    values = {name: request.input(name) for name in ("name", "repository", "event", "prompt", "site")}
    lists = {name: convert(declared_settings(Automation)[name], request.input(name), name) for name in CONDITIONS}
    switches = {name: bool(request.input(name)) for name in ("enabled", "actor_can_write")}

    def update(stored: list[Automation]) -> list[Automation]:
        request.refuse_if_stale(next((each for each in stored if old and each.name == old.name), None))
        others = [each for each in stored if not old or each.name != old.name]
        if any(each.name.lower() == new.name.lower() for each in others):
            raise UsageError(f"There is an automation named {new.name} already. Choose another name.")
        return sorted([*others, new], key=lambda each: each.name.lower())

    try:
        repo = _repository(request, values["site"], values["repository"])
        new = _validated(values | lists | switches | {"repository": repo.name})
        await request.store.write(_change, request.viewer.name, update, _audit_detail(new), repo)
    except (UsageError, PageError) as error:  # A stale form is shown again too, so that its prompt is not lost.
        return _form(request, values | lists | switches, old, str(error))
    return request.redirect("/settings/automations", done="saved")


async def switch(request: PageRequest) -> Response:
    """Turns one on or off, or deletes it."""
    automation, to = await _named(request, request.input("name")), request.input("to")
    if to not in ("on", "off", "deleted"):
        raise not_found()

    def update(stored: list[Automation]) -> list[Automation]:
        request.refuse_if_stale(next((each for each in stored if each.name == automation.name), None))
        kept = [each for each in stored if each.name != automation.name or to != "deleted"]
        return [replace(each, enabled=to == "on") if each.name == automation.name else each for each in kept]

    repo = RepoRef(automation.site or "", automation.repository)
    await request.store.write(_change, request.viewer.name, update, f"automation {automation.name}: {to}", repo)
    return request.redirect("/settings/automations", done="saved")


async def _are_sessions_off(request: PageRequest, automation: Automation) -> bool:
    """Whether sessions are off in every repository that the automation covers, counting each one's own settings."""
    config, pattern = request.service.config, repository_pattern(automation.repository, automation.name)
    sites = [automation.site] if automation.site else list(config.forges)
    names = {pattern, *config.overrides, *(name for forge in config.forges.values() for name in forge.overrides)}
    names |= {repo.name for repo in await request.store.read(overrides.by_repository)}
    for repo in (RepoRef(site, name) for site in sites for name in names if covers(pattern, name)):
        if not why_sessions_off(await request.service.repo_config(repo), needs_scope=False):
            return False
    return True


def _form(
    request: PageRequest, fields: dict[str, object], old: Automation | None = None, problem: str = ""
) -> Response:
    values = {"it": fields, "old": old, "events": get_args(EventKind), "conditions": CONDITIONS, "problem": problem}
    return request.render("automation.html", 400 if problem else 200, **values)


def _repository(request: PageRequest, site: str, text: str) -> RepoRef:
    if site not in request.service.config.forges:
        raise UsageError("An automation needs a forge. Connect one first.")
    repo = RepoRef(site, repository_pattern(text.removeprefix(f"{site}/"), "Repository"))
    if not request.viewer.can_configure(repo):
        raise UsageError(f"You cannot read {repo.name}, or it does not exist. Check the name.")
    return repo


def _audit_detail(automation: Automation) -> str:
    state, actor = "on" if automation.enabled else "off", "a writer" if automation.actor_can_write else "anyone"
    trigger = f"at {automation.event} by {actor}"
    return f"automation {automation.name}: {state}, {trigger}, with the prompt: {automation.prompt}"


def _validated(values: dict[str, object]) -> Automation:
    try:
        return msgspec.convert(values, Automation)
    except msgspec.ValidationError as error:
        raise UsageError("Give a name of up to 100 characters, an event, and a prompt of up to 20,000.") from error


def _change(
    db: sa.Connection, actor: str, update: Callable[[list[Automation]], list[Automation]], detail: str, repo: RepoRef
) -> None:
    lock(db, SETTING)
    overrides.put(db, EVERYWHERE, SETTING, update(_stored(db)))
    audit.note(db, actor, "changed", detail, repo)


def _stored(db: sa.Connection) -> list[Automation]:
    return msgspec.convert(overrides.around(db, EVERYWHERE).get(EVERYWHERE, {}).get(SETTING, []), list[Automation])


async def _named(request: PageRequest, name: str) -> Automation:
    for each in _visible(request, await request.store.read(_stored)):
        if each.name == name:
            return each
    raise not_found()


def _visible(request: PageRequest, automations: list[Automation]) -> list[Automation]:
    def is_visible(automation: Automation) -> bool:
        name = repository_pattern(automation.repository, automation.name)
        sites = [automation.site] if automation.site else request.service.sites
        return any(request.viewer.can_configure(RepoRef(site, name)) for site in sites)

    return list(filter(is_visible, automations))


def _from_file(config: Config) -> list[Automation]:
    return [automation for values in config.every_layer() for automation in values.get(SETTING, ())]
