"""The deployment's one signing key. It is stored encrypted, and only the host ever reads it."""

import sqlalchemy as sa

from nitless.git.signing import SigningKey, new_private_text
from nitless.store.database import lock
from nitless.store.vault import Vault

NAME = "signing key"


def stored_key(db: sa.Connection, vault: Vault) -> SigningKey | None:
    text = vault.get(db, NAME)
    return SigningKey(text) if text else None


def replace_key(db: sa.Connection, vault: Vault, private_text: str | None = None) -> SigningKey:
    text = new_private_text() if private_text is None else private_text
    key = SigningKey(text)
    vault.put(db, NAME, text)
    return key


def stored_or_new_key(db: sa.Connection, vault: Vault) -> SigningKey:
    lock(db, NAME)
    return stored_key(db, vault) or replace_key(db, vault)
