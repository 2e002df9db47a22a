"""Settings for everything and for one repository, each with where its value comes from."""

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
from nitless.server.web.fields import LABELS, OPERATORS, SECTIONS, FormField
from nitless.server.web.operators import refuse_unknown
from nitless.server.web.rendering import version_of
from nitless.server.web.request import PageRequest, not_found
from nitless.server.web.stored_env import with_field_names
from nitless.server.web.viewer import Viewer, is_among
from nitless.service.config import STORED, STORED_FOR_FORGE, STORED_FOR_REPOSITORY, Config, merged
from nitless.store import audit, overrides
from nitless.store.database import lock
from nitless.store.overrides import EVERYWHERE

_SOURCES = {STORED: "Global setting", STORED_FOR_FORGE: "Global setting", STORED_FOR_REPOSITORY: "Override"}


class SettingRow(Struct, frozen=True):
    """One setting on the page. `overridden_by` names a higher layer whose value wins over this page's."""

    field: FormField
    is_set: bool
    value: Any
    inherited: Any
    source: str
    overridden_by: str | None

    @property
    def version(self) -> str:
        """A hash that the form sends back, so that only the fields which the user changed are saved."""
        return _version(self.is_set, self.value)


def chosen_site(request: PageRequest) -> str:
    """The forge that a page is about: the first, unless another is named."""
    sites = list(request.service.config.forges)
    if (site := request.query("site")) and site not in sites:
        raise not_found()
    return site or next(iter(sites), "")


async def show(request: PageRequest, status: int = 200, problems: Mapping[str, str] = {}) -> Response:
    scope = chosen_scope(request)
    sources = await request.service.sources(scope)
    sections = {
        title: [_row(request.service.config, scope, field, sources) for field in fields if _is_offered(field, scope)]
        for title, fields in SECTIONS.items()
    }
    locked = merged(sources).get("locked", ())
    return request.render("settings.html", status, scope=scope, sections=sections, problems=problems, locked=locked)


async def save(request: PageRequest) -> Response:
    scope, changes, problems = chosen_scope(request), {}, {}
    for field in (field for fields in SECTIONS.values() for field in fields if _is_offered(field, scope)):
        is_set, was = bool(request.input(f"{field.name}.set")), request.input(f"{field.name}.was")
        try:
            value = field.read(request.input) if is_set else msgspec.UNSET
            if field is OPERATORS and isinstance(value, tuple | list):
                await refuse_unknown(request, scope.site, value)
        except UsageError as error:
            problems[field.name] = str(error)
            continue
        if was and was != _version(is_set, value):
            changes[field] = value

    def write(db: sa.Connection) -> None:
        config = request.service.config
        sources = locked_sources(db, config, scope)
        for field in changes:
            if _row(config, scope, field, sources).version != request.input(f"{field.name}.was"):
                raise UsageError(
                    f"Nothing was saved: “{field.label}” was changed after you opened this page. Load it again."
                )
        change(db, config, request.viewer, scope, changes)

    try:
        if not problems:
            await request.store.write(write)
            return request.redirect("/settings", site=scope.site, repo=scope.name, done="saved")
    except UsageError as error:
        problems[""] = with_field_names(request, str(error))
    return await show(request, 400, problems)


def locked_sources(db: sa.Connection, config: Config, scope: RepoRef) -> list[tuple[str, Values]]:
    """The layers of settings, which no other form can change until the transaction ends."""
    lock(db, "settings")
    return config.sources(scope, overrides.around(db, scope))


def change(db: sa.Connection, config: Config, viewer: Viewer, scope: RepoRef, changes: Mapping[FormField, Any]) -> None:
    """`UNSET` goes back to inheriting. Raises, and so changes nothing, if the settings would no longer load."""
    for field, value in changes.items():
        stored_at = scope if scope.name or field.by_forge else EVERYWHERE
        if value is msgspec.UNSET:
            overrides.remove(db, stored_at, field.name)
        else:
            overrides.put(db, stored_at, field.name, value)
        detail = "inherited" if value is msgspec.UNSET else clip(field.display(value), 500)
        audit.note(db, viewer.name, "changed", f"{field.name}: {detail}", stored_at)
    if OPERATORS in changes and viewer.sign_in.site == scope.site:
        operators = merged(locked_sources(db, config, scope)).get("operators", ())
        if not is_among(viewer.names, operators):
            hint = "Check the spelling. To step down, ask another operator to remove you."
            raise UsageError(f"Nothing was saved: {viewer.login} would no longer be an operator. {hint}")
    others = [] if scope.name else [*(RepoRef(site, "") for site in config.forges), *overrides.by_repository(db)]
    for repo in (scope, *others):
        choose_endpoint(config.repo_config(repo, config.sources(repo, overrides.around(db, repo))).settings, config.env)


async def list_repositories(request: PageRequest) -> Response:
    overridden = await request.store.read(overrides.by_repository)
    repos = {*await request.repositories(), *filter(request.viewer.can_read, overridden)}
    served = sorted((repo for repo in repos if repo.site in request.service.config.forges), key=lambda repo: repo.name)
    return request.render("repositories.html", repos=served, overridden=overridden, labels=LABELS)


def _repository_named(site: str, text: str) -> RepoRef:
    name = repository_pattern(text.removeprefix(f"{site}/"), "Repository")
    if name.endswith("*"):
        raise UsageError(f"{clip(text, 80)!r} is not one repository. Write owner/repo.")
    return RepoRef(site, name)


def chosen_scope(request: PageRequest) -> RepoRef:
    """The repository whose settings the page shows. An empty name means the global settings."""
    site, name = chosen_site(request), request.query("repo")
    scope = _repository_named(site, name) if name else RepoRef(site, "")
    if (name and not site) or not request.viewer.can_configure(scope):
        raise not_found()
    return scope


def _is_offered(field: FormField, scope: RepoRef) -> bool:
    return field.by_repository if scope.name else bool(scope.site) or not field.by_forge


def _row(config: Config, scope: RepoRef, field: FormField, sources: Sequence[tuple[str, Values]]) -> SettingRow:
    own_layer = _layer_of(scope, field)
    setters = [(source, values[field.name]) for source, values in sources if field.name in values]
    others = [(_source_name(config, source, field), value) for source, value in setters if source != own_layer]
    source, inherited = others[-1] if others else ("Default", field.setting.default)
    stored = dict(setters)
    overridden_by = source if own_layer in stored and setters[-1][0] != own_layer else None
    return SettingRow(field, own_layer in stored, stored.get(own_layer, inherited), inherited, source, overridden_by)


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
    return version_of(value) if is_set else "inherited"
