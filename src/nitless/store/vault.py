"""Secrets that must be stored, encrypted with a key that the database never holds."""

import base64
import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
import sqlalchemy as sa

from nitless.core.errors import UsageError
from nitless.core.secrets import redact_data
from nitless.store.schema import insert, metadata

KEY_FILE = "storage.key"
_FERNET_PREFIX = b"gAAAAA"

stored_secrets = sa.Table(
    "secrets",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)
_SEALED = sa.select(stored_secrets.c.sealed).where(stored_secrets.c.name == sa.bindparam("name"))


class WrongKey(UsageError):
    """A secret was encrypted with another key. Another worker may hold the right one."""


class Vault:
    """Reads and writes encrypted secrets. Without a `key`, one is made in the data folder at first use."""

    def __init__(self, key: str | None, data_folder: Path) -> None:
        self._key, self._key_file = key, data_folder / KEY_FILE

    def put(self, db: sa.Connection, name: str, value: str) -> None:
        sealed = self.encrypt(name, value.encode())
        statement = insert(db, stored_secrets).on_conflict_do_update(index_elements=["name"], set_={"sealed": sealed})
        db.execute(statement, {"name": name, "sealed": sealed})

    def get(self, db: sa.Connection, name: str) -> str | None:
        sealed = db.scalar(_SEALED, {"name": name})
        return None if sealed is None else self.decrypt(name, sealed).decode()

    def encrypt(self, name: str, data: bytes) -> bytes:
        """Encrypts a value that another table stores. It can be decrypted only with the same `name`."""
        from cryptography.fernet import Fernet

        return Fernet(self._key_for(name)).encrypt(data)

    def encrypt_if_secret(self, name: str, document: bytes) -> bytes:
        """For JSON that must stay whole, and so cannot be masked."""
        data = msgspec.json.decode(document)
        return document if redact_data(data) == data else self.encrypt(name, document)

    def decrypt(self, name: str, data: bytes) -> bytes:
        """Data that was stored without encryption comes back as it is."""
        if not data.startswith(_FERNET_PREFIX):
            return data
        from cryptography.fernet import Fernet, InvalidToken

        try:
            return Fernet(self._key_for(name)).decrypt(data)
        except InvalidToken:
            hint = f"Give every worker the same storage_key, or restore {KEY_FILE} from the backup."
            raise WrongKey(f"The stored secret {name} was sealed with another key. {hint}") from None

    def digest(self, data: bytes) -> str:
        """Tells whether a secret has changed, and is of no use for guessing it."""
        return hashlib.blake2b(data, key=self._key_for("digest"), digest_size=16).hexdigest()

    def remove(self, db: sa.Connection, name: str) -> None:
        db.execute(stored_secrets.delete().where(stored_secrets.c.name == name))

    def _key_for(self, name: str) -> bytes:
        """A key for each name, so that an encrypted value cannot be moved to another name."""
        if not self._key and not self._key_file.exists():
            with tempfile.NamedTemporaryFile("w", dir=self._key_file.parent) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(32))
                draft.flush()
                os.fsync(draft.fileno())
                self._key_file.hardlink_to(draft.name)
        key = self._key or self._key_file.read_text().strip()
        return base64.urlsafe_b64encode(hashlib.blake2b(f"{name}\n{key}".encode(), digest_size=32).digest())
