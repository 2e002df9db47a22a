"""Variables that were typed into the web app, such as a forge's token. They are kept in the vault as one secret."""

from collections.abc import Mapping

import msgspec
import sqlalchemy as sa

from nitless.forges.connect import has_credentials, site_for
from nitless.forges.kinds import KINDS, ForgeKind
from nitless.service.config import Config, webhook_variable
from nitless.store.vault import Vault

ENDPOINT_SETTINGS = ("base_url", "api_key", "extra_headers")
_NAME = "variables"


def stored_variables(db: sa.Connection, vault: Vault) -> dict[str, str]:
    return msgspec.json.decode(vault.get(db, _NAME) or "{}", type=dict[str, str])


def store_variables(db: sa.Connection, vault: Vault, variables: Mapping[str, str]) -> None:
    vault.put(db, _NAME, msgspec.json.encode(variables).decode())


def forge_variable_names(variables: Mapping[str, str], kind: ForgeKind) -> list[str]:
    return [name for name in variables if name.startswith((f"{kind.name.upper()}_", webhook_variable(kind.name)))]


def effective_variables(stored: Mapping[str, str], host: Config) -> dict[str, str]:
    """The stored variables that take effect. One that the host sets wins.

    Where the host names another address, the stored secrets for the old one are left out too, or they would go there.
    """
    beaten = [name for name in stored if host.env.get(name, "").strip()]
    for kind in KINDS.values():
        host_has_forge = has_credentials(kind.name, host.env) or kind.url_variable in beaten
        if host_has_forge and stored.get(kind.url_variable) not in (None, site_for(kind.name, host.env)):
            beaten += forge_variable_names(stored, kind)
    host_has_endpoint = any(host.values.get(name) for name in ENDPOINT_SETTINGS)
    if host_has_endpoint and stored.get("NITLESS_BASE_URL") not in (None, host.values.get("base_url")):
        beaten += ["NITLESS_BASE_URL", "NITLESS_API_KEY"]
    return {name: value for name, value in stored.items() if name not in beaten}
