"""Secrets that must be stored, encrypted with a key that the database never holds."""

import base64
import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from nitless.core.errors import UsageError
from nitless.store.schema import insert, metadata

KEY_FILE = "storage.key"

stored_secrets = sa.Table(
    "secrets",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)


class WrongKey(UsageError):
    """Another worker may hold the right one."""


class Vault:
    """Without a `key`, one is made in the data folder at first use."""

    def __init__(self, key: str | None, data_folder: Path) -> None:
        self._key, self._key_file = key, data_folder / KEY_FILE

    def put(self, db: sa.Connection, name: str, value: str) -> None:
        from cryptography.fernet import Fernet

        sealed = Fernet(self._key_for(name)).encrypt(value.encode())
        statement = insert(db, stored_secrets).on_conflict_do_update(index_elements=["name"], set_={"sealed": sealed})
        db.execute(statement, {"name": name, "sealed": sealed})

    def get(self, db: sa.Connection, name: str) -> str | None:
        sealed = db.scalar(sa.select(stored_secrets.c.sealed).where(stored_secrets.c.name == name))
        if sealed is None:
            return None
        from cryptography.fernet import Fernet, InvalidToken

        try:
            return Fernet(self._key_for(name)).decrypt(sealed).decode()
        except InvalidToken:
            cure = f"Give every worker the same storage_key, or restore {KEY_FILE} from the backup."
            raise WrongKey(f"The stored secret {name} was sealed with another key. {cure}") from None

    def remove(self, db: sa.Connection, name: str) -> None:
        db.execute(stored_secrets.delete().where(stored_secrets.c.name == name))

    def _key_for(self, name: str) -> bytes:
        """One for each name, so that a sealed value cannot be moved to another."""
        if not self._key and not self._key_file.exists():
            with tempfile.NamedTemporaryFile("w", dir=self._key_file.parent) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(32))
                draft.flush()
                os.fsync(draft.fileno())
                self._key_file.hardlink_to(draft.name)
        key = self._key or self._key_file.read_text().strip()
        return base64.urlsafe_b64encode(hashlib.blake2b(f"{name}\n{key}".encode(), digest_size=32).digest())
