"""Read the operator's file and variables. Needs nothing from the server extra, so `doctor` can use it."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from nitless.config.chat import ChatAccounts, ChatSettings, check_chat
from nitless.config.folders import data_folder, user_config_file
from nitless.config.layers import SettingsLayers, overlay
from nitless.config.loader import (
    Values,
    declared_settings,
    did_you_mean,
    from_mapping,
    from_variables,
    plain_key,
    read_toml,
)
from nitless.config.policy import Policy, values_for
from nitless.config.repo_patterns import repository_pattern
from nitless.config.service import ServiceSettings
from nitless.config.sessions import SessionSettings
from nitless.config.settings import Settings
from nitless.core.errors import UsageError
from nitless.core.pulls import PullRef, RepoRef
from nitless.core.text import clip
from nitless.forges.connect import has_credentials, parse_pull_url, parse_repo_url, site_for
from nitless.forges.kinds import KINDS
from nitless.policy.scope import Acl, acl_line, in_scope, parse_acl, patterns_covering
from nitless.policy.triggers import RepoConfig

# A new struct of settings is listed in one of these. No two may share a name.
BY_REPOSITORY: tuple[type[Struct], ...] = (Settings, Policy, SessionSettings, ChatSettings)
ALL_SETTINGS: tuple[type[Struct], ...] = (*BY_REPOSITORY, ServiceSettings, ChatAccounts)
ENDPOINT_SETTINGS = ("cloud", "base_url", "api_key", "extra_headers")
_LOGIN_SETTINGS = ("allowed_users", "acl", "acl_file", "operators", "autofix_bots", "discord_users", "slack_users")
STORED, STORED_FOR_FORGE, STORED_FOR_REPOSITORY = "web app", "web app, for the forge", "web app, for the repository"
_NUMBERED_FORGE = re.compile(rf"(({'|'.join(KINDS).upper()})[0-9]+)_")
_DECLARED_IN = {name: kind for kind in ALL_SETTINGS for name in declared_settings(kind)}

Overrides = Mapping[str, Values]  # By repository pattern.


class ForgeConfig(Struct, frozen=True, kw_only=True):
    """One configured forge. `name` is the end of its webhook URL. `env` has its variables, without the name prefix."""

    name: str
    kind: str
    site: str
    env: Mapping[str, str]
    webhook_secret: str | None
    values: Values
    overrides: Overrides

    def __repr__(self) -> str:
        return f"ForgeConfig({self.name!r})"


class Config(Struct, frozen=True, kw_only=True):
    """The operator's configuration, from the file, variables and flags. `values` is the global layer."""

    env: Mapping[str, str]
    values: Values
    overrides: Overrides
    forges: Mapping[str, ForgeConfig]  # By site.
    with_env: Callable[[Mapping[str, str]], "Config"]  # The same file and flags, with other variables.
    host_values: Values | None = None  # `values` without the variables that the web app stored.

    def __repr__(self) -> str:
        return "Config(…)"

    @property
    def service(self) -> ServiceSettings:
        return ServiceSettings(**values_for(ServiceSettings, self.values))

    @property
    def data_folder(self) -> Path:
        return data_folder(self.env)

    def every_layer(self) -> list[Values]:
        """The layers of all forges and repositories, in no particular order."""
        tables: list[Config | ForgeConfig] = [self, *self.forges.values()]
        return [layer for table in tables for layer in (table.values, *table.overrides.values())]

    def sources(self, repo: RepoRef, stored: Mapping[RepoRef, Values] = {}) -> list[tuple[str, Values]]:
        """Each layer that applies to a repository, by name. A later one wins. `stored` is what the web app set."""

        def from_web(name: str, site: str, repo_name: str) -> list[tuple[str, Values]]:
            raw = stored.get(RepoRef(site, repo_name))
            kinds = BY_REPOSITORY if site else ALL_SETTINGS  # The web app sets `daily_cap_usd` too.
            return [(name, _parse_values(raw, kinds, "The web app's settings"))] if raw else []

        forge = self.forges.get(repo.site)
        layers = [("global", self.values), *from_web(STORED, "", "")]
        if forge:
            layers += [(f"forge {forge.name}", forge.values), *from_web(STORED_FOR_FORGE, repo.site, "")]
        for pattern in patterns_covering(repo.name):
            for overrides in (self.overrides, forge.overrides if forge else {}):
                if pattern in overrides:
                    layers.append((pattern, overrides[pattern]))
        if repo.name:
            layers += from_web(STORED_FOR_REPOSITORY, repo.site, repo.name.lower())
        return [("global", self._global_values(merged(layers[1:]))), *layers[1:]]

    def _global_values(self, tables: Values) -> Values:
        """The global layer, less the web app's model address and key if the host or `tables` set another endpoint."""
        if self.host_values is None:
            return self.values
        own = self.host_values | tables
        if not any(own.get(name) for name in ENDPOINT_SETTINGS) or own.get("base_url") == self.values.get("base_url"):
            return self.values
        others = {name: value for name, value in self.values.items() if name not in ENDPOINT_SETTINGS}
        return self.host_values | others

    def repo_config(self, repo: RepoRef, sources: Sequence[tuple[str, Values]] | None = None) -> RepoConfig:
        """The effective settings of a repository. Raises UsageError if the ACL file cannot be read."""
        values = merged(sources or self.sources(repo))
        policy = Policy(**values_for(Policy, values))
        layers = SettingsLayers(values_for(Settings, values), {} if policy.mode == "auto" else {"auto_approve": False})
        if any("*" in login for login in values.get("allowed_users") or ()):
            raise UsageError("allowed_users takes no wildcard. List each login, or leave it out for all who can write.")
        acl = _read_acl(policy)
        return RepoConfig(
            policy=policy,
            layers=layers,
            settings=layers.operator,
            in_scope=in_scope(repo.name, policy.repositories, acl),
            acl=acl_line(acl, repo.name),
            values=values,
        )

    def pull_at(self, url: str) -> PullRef | None:
        """The pull request at a URL, or None if it is not on a configured forge."""
        for forge in self.forges.values():
            with suppress(UsageError):
                if (ref := parse_pull_url(url, forge.env)[1]).repo.site == forge.site:
                    return ref
        return None

    def repo_at(self, url: str) -> RepoRef | None:
        for forge in self.forges.values():
            with suppress(UsageError):
                if (repo := parse_repo_url(url, forge.env)[1]).site == forge.site:
                    return repo
        return None


def merged(sources: Sequence[tuple[str, Values]]) -> Values:
    return overlay(*(layer for _, layer in sources))


def webhook_variable(forge_name: str) -> str:
    return f"NITLESS_{forge_name.upper()}_WEBHOOK_SECRET"


def variable_prefix(forge_name: str, kind: str) -> str:
    """A forge that is named after its kind reads the usual variables. Any other reads them with its name in front."""
    return "" if forge_name == kind else f"{forge_name.upper()}_"


def forge_env(forge_name: str, kind: str, env: Mapping[str, str]) -> dict[str, str]:
    prefix = variable_prefix(forge_name, kind)
    return {key.removeprefix(prefix): value for key, value in env.items() if key.startswith(prefix)}


def implied_forges(env: Mapping[str, str]) -> dict[str, str]:
    """The kind of each forge that needs no table, by name: `gitea` for GITEA_TOKEN, `gitea2` for GITEA2_GITEA_TOKEN."""
    numbered = {found[1].lower(): found[2].lower() for found in map(_NUMBERED_FORGE.match, sorted(env)) if found}
    names = {kind: kind for kind in KINDS} | numbered
    return {name: kind for name, kind in names.items() if has_credentials(kind, forge_env(name, kind, env))}


def load_config(path: Path | None, env: Mapping[str, str], flags: Mapping[str, Any] | None = None) -> Config:
    """A flag overrides a variable, which overrides the file's top level. Mistakes are reported now, at startup."""
    return _parse_config(read_toml(path) if path else {}, str(path), flags, env)


def _parse_config(file: Values, source: str, flags: Mapping[str, Any] | None, env: Mapping[str, str]) -> Config:
    raw, with_env = dict(file), functools.partial(_parse_config, file, source, flags)
    tables, overrides = _pop_tables(raw, "forge", source), _pop_overrides(raw, source)
    values = _parse_values(raw, ALL_SETTINGS, source)
    for kind in ALL_SETTINGS:
        values |= from_variables(kind, env)
    values |= from_mapping(ServiceSettings, {k: v for k, v in (flags or {}).items() if v is not None}, "The flags")
    forges: dict[str, ForgeConfig] = {}
    for name, table in ({name: {"kind": kind} for name, kind in implied_forges(env).items()} | tables).items():
        forge = _parse_forge(name, dict(table), env, values.get("webhook_secret"), f"{source} [forge.{name}]")
        if other := forges.get(forge.site):
            raise UsageError(f"The forges {other.name} and {name} are both {forge.site}. Keep one.")
        forges[forge.site] = forge
    config = Config(env=env, values=values, overrides=overrides, forges=forges, with_env=with_env)
    _check_logins(config)
    _check_rules(config)
    _check_key_paths(config)
    check_chat(values, config.every_layer())
    return config


def _check_logins(config: Config) -> None:
    on_every_forge = (config.values, *config.overrides.values())
    shared = [name for name in _LOGIN_SETTINGS if any(layer.get(name) for layer in on_every_forge)]
    if shared and len(config.forges) > 1:
        raise UsageError(f"A login is another person on each forge. Move {shared[0]} into a [forge.NAME] table.")


def _check_rules(config: Config) -> None:
    """Resolve every repository table on each forge that it applies to, so that a mistake shows at startup."""
    for pattern in ("*", *config.overrides):
        config.repo_config(RepoRef("", pattern))
    for forge in config.forges.values():
        for pattern in ("*", *config.overrides, *forge.overrides):
            config.repo_config(RepoRef(forge.site, pattern))


def _check_key_paths(config: Config) -> None:
    """Refuse an App's private key where a session could read it: in the data folder or in `sandbox_tools`."""
    # On macOS the data folder is also the config folder, where the key may be kept.
    own = [] if config.data_folder == user_config_file().parent else [config.data_folder]
    shown = [folder for layer in config.every_layer() for folder in layer.get("sandbox_tools", ())]
    for name, path in config.env.items():
        if not (name.endswith("_APP_PRIVATE_KEY_PATH") and path.strip()):
            continue
        for folder in (*own, *shown):
            if Path(path.strip()).expanduser().resolve().is_relative_to(Path(folder).expanduser().resolve()):
                raise UsageError(f"{name} lies inside {folder}, where sessions work. Move the key elsewhere.")


def _parse_forge(
    name: str, table: Values, env: Mapping[str, str], shared_secret: str | None, source: str
) -> ForgeConfig:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise UsageError(f"{source}: a forge's name takes only small letters, digits and _.")
    kind = str(table.pop("kind", name)).lower()
    if kind not in KINDS:
        raise UsageError(f"{source}: set kind to one of: {', '.join(KINDS)}.{did_you_mean(kind, KINDS)}")
    prefix, own, forge_kind = variable_prefix(name, kind), forge_env(name, kind, env), KINDS[kind]
    if not has_credentials(kind, own):
        raise UsageError(f"The forge {name} has no token. Set {prefix}{forge_kind.token_variables[0]}.")
    if (site := site_for(kind, own)) is None:
        raise UsageError(f"The forge {name} has a token but no address. Set {prefix}{forge_kind.url_variable}.")
    secret = env.get(webhook_variable(name), "").strip() or shared_secret
    overrides = _pop_overrides(table, source)
    values = _parse_values(table, BY_REPOSITORY, source)
    return ForgeConfig(
        name=name, kind=kind, site=site, env=own, webhook_secret=secret, values=values, overrides=overrides
    )


def _pop_tables(raw: Values, key: str, source: str) -> dict[str, Values]:
    tables = raw.pop(key, {})
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        example = '[repository."owner/repo"]' if key == "repository" else "[forge.NAME]"
        raise UsageError(f"{source}: {key} holds tables. Write it like {example}.")
    return tables


def _pop_overrides(raw: Values, source: str) -> Overrides:
    overrides = {}
    for written, table in _pop_tables(raw, "repository", source).items():
        pattern, where = repository_pattern(written, source), f"{source} [repository.{written!r}]"
        if pattern in overrides:
            raise UsageError(f"{where}: there are two tables for {pattern}. Join them.")
        overrides[pattern] = _parse_values(table, BY_REPOSITORY, where)
    return overrides


def _parse_values(raw: Values, kinds: Sequence[type[Struct]], source: str) -> Values:
    by_kind: dict[type[Struct], Values] = {}
    for key, value in raw.items():
        kind = _DECLARED_IN.get(plain_key(key))
        if kind is None:
            hint = did_you_mean(key.lower(), [*_DECLARED_IN, "repository", "forge"])
            raise UsageError(f"{source}: unknown key {clip(key, 60)!r}.{hint}")
        if kind not in kinds:
            raise UsageError(f"{source}: {key} holds for the whole deployment. Move it above the first table.")
        by_kind.setdefault(kind, {})[key] = value
    values: Values = {}
    for kind, own in by_kind.items():
        values |= from_mapping(kind, own, source)
    return values


def _read_acl(policy: Policy) -> Acl:
    try:
        data = Path(policy.acl_file).expanduser().read_bytes() if policy.acl_file else b""
        return _joined_acl(policy.acl, data, policy.acl_file or "")
    except OSError as error:
        raise UsageError(f"acl_file {policy.acl_file} cannot be read: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"acl_file {policy.acl_file} is not UTF-8. Save it as UTF-8.") from error


@functools.lru_cache(maxsize=16)
def _joined_acl(lines: tuple[str, ...], file_data: bytes, file_name: str) -> Acl:
    """The file is read for each event, but parsed only when it has changed."""
    parse_acl(lines, "acl")  # So that a mistake in these lines is not blamed on the file.
    return parse_acl([*file_data.decode().splitlines(), *lines], file_name)
