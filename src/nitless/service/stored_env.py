"""Variables that were typed into the web app, such as a forge's token. They are kept in the vault as one secret."""

from collections.abc import Mapping

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from nitless.forges.connect import has_credentials, site_for
from nitless.forges.kinds import KINDS
from nitless.service.config import (
    ENDPOINT_SETTINGS,
    Config,
    forge_env,
    implied_forges,
    variable_prefix,
    webhook_variable,
)
from nitless.store.vault import Vault

_NAME = "variables"


def stored_variables(db: sa.Connection, vault: Vault) -> dict[str, str]:
    return msgspec.json.decode(vault.get(db, _NAME) or "{}", type=dict[str, str])


def store_variables(db: sa.Connection, vault: Vault, variables: Mapping[str, str]) -> None:
    vault.put(db, _NAME, msgspec.json.encode(variables).decode())


def forge_variable_names(variables: Mapping[str, str], forge_name: str) -> list[str]:
    return [name for name in variables if name.startswith((f"{forge_name.upper()}_", webhook_variable(forge_name)))]


def effective_variables(stored: Mapping[str, str], config: Config) -> dict[str, str]:
    """The stored variables that take effect. One that is set in the process's own `config` wins.

    Where that names another address, the secrets stored for the old one are dropped, so they are not sent there.
    """
    overridden = [name for name in stored if config.env.get(name, "").strip()]
    for forge_name, kind in ({kind: kind for kind in KINDS} | implied_forges(stored)).items():
        url_variable = variable_prefix(forge_name, kind) + KINDS[kind].url_variable
        env = forge_env(forge_name, kind, config.env)
        has_forge = has_credentials(kind, env) or url_variable in overridden
        if has_forge and stored.get(url_variable) not in (None, site_for(kind, env)):
            overridden += forge_variable_names(stored, forge_name)
    has_endpoint = any(config.values.get(name) for name in ENDPOINT_SETTINGS)
    if has_endpoint and stored.get("NITLESS_BASE_URL") not in (None, config.values.get("base_url")):
        overridden += ["NITLESS_BASE_URL", "NITLESS_API_KEY"]
    return {name: value for name, value in stored.items() if name not in overridden}


def with_stored(stored: Mapping[str, str], config: Config) -> Config:
    """The process's own `config`, with the stored variables that take effect."""
    return replace(config.with_env({**config.env, **effective_variables(stored, config)}), host_values=config.values)
