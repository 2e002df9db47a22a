"""Settings for everything and for one repository, each with where its value comes from."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import Struct
from starlette.responses import Response

from nitless.config.loader import Values
from nitless.config.repo_patterns import repository_pattern
from nitless.core.errors import UsageError
from nitless.core.pulls import RepoRef
from nitless.core.text import clip
from nitless.llm.endpoint import choose_endpoint
from nitless.server.web.fields import LABELS, SECTIONS, FormField
from nitless.server.web.request import PageRequest, not_found
from nitless.service.config import STORED, STORED_FOR_FORGE, STORED_FOR_REPOSITORY, Config, merged
from nitless.store import audit, overrides
from nitless.store.overrides import EVERYWHERE

_SOURCES = {STORED: "Global setting", STORED_FOR_FORGE: "Global setting", STORED_FOR_REPOSITORY: "Override"}


class SettingRow(Struct, frozen=True):
    """`value` is what the input shows. `beaten_by` names a layer above this page that sets the value too."""

    field: FormField
    is_set: bool
    value: Any
    inherited: Any
    source: str
    beaten_by: str | None

    @property
    def version(self) -> str:
        """Sent back with the form, so that a stale page undoes nothing that it did not touch."""
        return _version(self.is_set, self.value)


def chosen_site(visit: PageRequest) -> str:
    """The forge that a page is about: the first, unless another is named."""
    sites = list(visit.service.config.forges)
    if (site := visit.query("site")) and site not in sites:
        raise not_found()
    return site or next(iter(sites), "")


async def show(visit: PageRequest, status: int = 200, problems: Mapping[str, str] = {}) -> Response:
    scope = _scope(visit)
    sources = await visit.service.sources(scope)
    sections = {
        title: [_row(visit.service.config, scope, field, sources) for field in fields if _is_offered(field, scope)]
        for title, fields in SECTIONS.items()
    }
    locked = merged(sources).get("locked", ())
    return visit.page("settings.html", status, scope=scope, sections=sections, problems=problems, locked=locked)


async def save(visit: PageRequest) -> Response:
    scope, changes, problems = _scope(visit), {}, {}
    for field in (field for fields in SECTIONS.values() for field in fields if _is_offered(field, scope)):
        is_set, was = bool(visit.typed(f"{field.name}.set")), visit.typed(f"{field.name}.was")
        try:
            value = field.read(visit.typed) if is_set else msgspec.UNSET
        except UsageError as error:
            problems[field.name] = str(error)
            continue
        if was and was != _version(is_set, value):
            changes[field] = value
    try:
        if not problems:
            await visit.store.write(change, visit, scope, changes)
            return visit.go("/settings", site=scope.site, repo=scope.name, done="saved")
    except UsageError as error:
        problems[""] = str(error)
    return await show(visit, 400, problems)


def change(
    db: sa.Connection,
    visit: PageRequest,
    scope: RepoRef,
    changes: Mapping[FormField, Any],
    config: Config | None = None,
) -> None:
    """`UNSET` goes back to inheriting. Raises, and so changes nothing, if the settings would no longer load."""
    for field, value in changes.items():
        place = scope if scope.name or field.by_forge else EVERYWHERE
        if value is msgspec.UNSET:
            overrides.remove(db, place, field.name)
        else:
            overrides.put(db, place, field.name, value)
        told = "inherited" if value is msgspec.UNSET else clip(field.shown(value), 500)
        audit.note(db, visit.viewer.name, "changed", f"{field.name}: {told}", place)
    config = config or visit.service.config
    others = [] if scope.name else [*(RepoRef(site, "") for site in config.forges), *overrides.by_repository(db)]
    for repo in (scope, *others):
        choose_endpoint(config.rules(repo, config.sources(repo, overrides.around(db, repo))).settings, config.env)


async def list_repositories(visit: PageRequest) -> Response:
    overridden = await visit.store.read(overrides.by_repository)
    repos = {*await visit.repositories(), *filter(visit.viewer.sees, overridden)}
    served = sorted((repo for repo in repos if repo.site in visit.service.config.forges), key=lambda repo: repo.name)
    return visit.page("repositories.html", repos=served, overridden=overridden, labels=LABELS)


def _repository_named(site: str, text: str) -> RepoRef:
    name = repository_pattern(text.removeprefix(f"{site}/"), "Repository")
    if name.endswith("*"):
        raise UsageError(f"{clip(text, 80)!r} is not one repository. Write owner/repo.")
    return RepoRef(site, name)


def _scope(visit: PageRequest) -> RepoRef:
    """With no name it stands for everything."""
    site, name = chosen_site(visit), visit.query("repo")
    scope = _repository_named(site, name) if name else RepoRef(site, "")
    if (name and not site) or not visit.viewer.may_set(scope):
        raise not_found()
    return scope


def _is_offered(field: FormField, scope: RepoRef) -> bool:
    return field.by_repository if scope.name else bool(scope.site) or not field.by_forge


def _row(config: Config, scope: RepoRef, field: FormField, sources: Sequence[tuple[str, Values]]) -> SettingRow:
    own = _layer_of(scope, field)
    setters = [(source, values[field.name]) for source, values in sources if field.name in values]
    others = [(_source_name(config, source, field), value) for source, value in setters if source != own]
    source, inherited = others[-1] if others else ("Default", field.setting.default)
    stored = dict(setters)
    is_beaten = own in stored and setters[-1][0] != own
    return SettingRow(
        field, own in stored, stored.get(own, inherited), inherited, source, source if is_beaten else None
    )


def _layer_of(scope: RepoRef, field: FormField) -> str:
    if scope.name:
        return STORED_FOR_REPOSITORY
    return STORED_FOR_FORGE if field.by_forge else STORED


def _source_name(config: Config, source: str, field: FormField) -> str:
    if source == "global":
        variable = f"NITLESS_{field.name.upper()}"
        return variable if config.env.get(variable, "").strip() else "Config file"
    return _SOURCES.get(source, f"Config file: {source}")


def _version(is_set: bool, value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16] if is_set else "inherited"
