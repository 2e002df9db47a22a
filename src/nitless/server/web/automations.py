"""Stored prompts that events start. Those of the config file are listed, and changed only there."""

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
from nitless.server.web.request import PageRequest, not_found
from nitless.server.web.settings import chosen_site
from nitless.service.config import Config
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


async def show(visit: PageRequest) -> Response:
    stored = _visible(visit, await visit.store.read(_stored))
    return visit.page("automations.html", stored=stored, from_file=_visible(visit, _from_file(visit.service.config)))


async def edit(visit: PageRequest) -> Response:
    if name := visit.query("name"):
        return _form(visit, asdict(await _named(visit, name)))
    blank = {
        name: "" if it.default is msgspec.NODEFAULT else it.default
        for name, it in declared_settings(Automation).items()
    }
    return _form(visit, blank | {"event": "issue_opened", "site": chosen_site(visit)})


async def save(visit: PageRequest) -> Response:
    old = await _named(visit, visit.query("name")) if visit.query("name") else None
    typed = {name: visit.typed(name) for name in ("name", "repository", "event", "prompt", "site")}
    lists = {name: convert(declared_settings(Automation)[name], visit.typed(name), name) for name in CONDITIONS}
    switches = {name: bool(visit.typed(name)) for name in ("enabled", "actor_can_write")}

    def put(stored: list[Automation]) -> list[Automation]:
        others = [each for each in stored if not old or each.name != old.name]
        if any(each.name.lower() == new.name.lower() for each in others):
            raise UsageError(f"There is an automation named {new.name} already. Choose another name.")
        return sorted([*others, new], key=lambda each: each.name.lower())

    try:
        repo = _repository(visit, typed["site"], typed["repository"])
        new = _checked(typed | lists | switches | {"repository": repo.name})
        await visit.store.write(_change, visit, put, _described(new), repo)
    except UsageError as error:
        return _form(visit, typed | lists | switches, str(error))
    return visit.go("/settings/automations", done="saved")


async def switch(visit: PageRequest) -> Response:
    """Turns one on or off, or deletes it."""
    it, to = await _named(visit, visit.typed("name")), visit.typed("to")
    if to not in ("on", "off", "deleted"):
        raise not_found()

    def put(stored: list[Automation]) -> list[Automation]:
        kept = [each for each in stored if each.name != it.name or to != "deleted"]
        return [replace(each, enabled=to == "on") if each.name == it.name else each for each in kept]

    await visit.store.write(_change, visit, put, f"automation {it.name}: {to}", RepoRef(it.site or "", it.repository))
    return visit.go("/settings/automations", done="saved")


def _form(visit: PageRequest, it: dict[str, object], problem: str = "") -> Response:
    values = {"it": it, "events": get_args(EventKind), "conditions": CONDITIONS, "problem": problem}
    return visit.page("automation.html", 400 if problem else 200, **values)


def _repository(visit: PageRequest, site: str, typed: str) -> RepoRef:
    if site not in visit.service.config.forges:
        raise UsageError("An automation needs a forge. Connect one first.")
    repo = RepoRef(site, repository_pattern(typed.removeprefix(f"{site}/"), "Repository"))
    if not visit.viewer.may_set(repo):
        raise UsageError(f"You cannot read {repo.name}, or it does not exist. Check the name.")
    return repo


def _described(it: Automation) -> str:
    """For the audit log."""
    state, actor = "on" if it.enabled else "off", "a writer" if it.actor_can_write else "anyone"
    return f"automation {it.name}: {state}, at {it.event} by {actor}, with the prompt: {it.prompt}"


def _checked(values: dict[str, object]) -> Automation:
    try:
        return msgspec.convert(values, Automation)
    except msgspec.ValidationError as error:
        raise UsageError("Give a name of up to 100 characters, an event, and a prompt of up to 20,000.") from error


def _change(
    db: sa.Connection, visit: PageRequest, put: Callable[[list[Automation]], list[Automation]], told: str, repo: RepoRef
) -> None:
    lock(db, SETTING)
    overrides.put(db, EVERYWHERE, SETTING, put(_stored(db)))
    audit.note(db, visit.viewer.name, "changed", told, repo)


def _stored(db: sa.Connection) -> list[Automation]:
    return msgspec.convert(overrides.around(db, EVERYWHERE).get(EVERYWHERE, {}).get(SETTING, []), list[Automation])


async def _named(visit: PageRequest, name: str) -> Automation:
    for each in _visible(visit, await visit.store.read(_stored)):
        if each.name == name:
            return each
    raise not_found()


def _visible(visit: PageRequest, automations: list[Automation]) -> list[Automation]:
    def is_visible(it: Automation) -> bool:
        name, sites = repository_pattern(it.repository, it.name), [it.site] if it.site else visit.service.sites
        return any(visit.viewer.may_set(RepoRef(site, name)) for site in sites)

    return list(filter(is_visible, automations))


def _from_file(config: Config) -> list[Automation]:
    return [automation for values in config.every_layer() for automation in values.get(SETTING, ())]
