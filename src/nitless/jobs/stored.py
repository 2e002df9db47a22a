"""Variables that were typed into the web app, such as a forge's token. They are kept in the vault as one secret."""

from collections.abc import Mapping

import msgspec
import sqlalchemy as sa

from nitless.store.secrets import Vault

_NAME = "variables"


def stored_variables(db: sa.Connection, vault: Vault) -> dict[str, str]:
    return msgspec.json.decode(vault.get(db, _NAME) or "{}", type=dict[str, str])


def store_variables(db: sa.Connection, vault: Vault, variables: Mapping[str, str]) -> None:
    vault.put(db, _NAME, msgspec.json.encode(variables).decode())
