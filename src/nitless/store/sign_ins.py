"""Who is signed in to the web app. Only a digest of each cookie and one-time link is kept."""

import hashlib
import secrets
import time

import sqlalchemy as sa
from msgspec import Struct

from nitless.store.schema import SafeText, from_row, metadata
from nitless.store.vault import stored_secrets

LINK_SECONDS = 3600
_SECRET = "sign-in "

sign_ins = sa.Table(
    "sign_ins",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("login", SafeText, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)

links = sa.Table(
    "operator_links",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("expires_at", sa.Double, nullable=False),
)


class SignIn(Struct, frozen=True):
    """A browser's sign-in. One made with the operator's one-time link has an empty site and login."""

    id: str
    site: str
    login: str

    @property
    def secret(self) -> str:
        """The name of its tokens in the vault."""
        return f"{_SECRET}{self.id}"


def add(db: sa.Connection, site: str, login: str, seconds: float) -> tuple[str, SignIn]:
    """The cookie, and what it stands for."""
    cookie = secrets.token_urlsafe(32)
    row = {"id": _digest(cookie), "site": site, "login": login, "expires_at": time.time() + seconds}
    db.execute(sign_ins.insert(), row)
    return cookie, SignIn(_digest(cookie), site, login)


def by_cookie(db: sa.Connection, cookie: str) -> SignIn | None:
    return get(db, _digest(cookie))


def get(db: sa.Connection, sign_in_id: str) -> SignIn | None:
    return _latest(db, sign_ins.c.id == sign_in_id)


def of_person(db: sa.Connection, site: str, login: str) -> SignIn | None:
    return _latest(db, sign_ins.c.site == site, sa.func.lower(sign_ins.c.login) == login.lower())


def end(db: sa.Connection, sign_in_id: str) -> None:
    _delete(db, sign_ins.c.id == sign_in_id)


def new_link(db: sa.Connection) -> str:
    key = secrets.token_urlsafe(32)
    db.execute(links.insert(), {"id": _digest(key), "expires_at": time.time() + LINK_SECONDS})
    return key


def use_link(db: sa.Connection, key: str) -> bool:
    """Redeem a one-time link. Each start of the service may have printed one, so the others are deleted too."""
    used = db.execute(links.delete().where(links.c.id == _digest(key), links.c.expires_at > time.time())).rowcount
    if used:
        db.execute(links.delete())
    return bool(used)


def forget_expired(db: sa.Connection) -> None:
    db.execute(links.delete().where(links.c.expires_at <= time.time()))
    _delete(db, sign_ins.c.expires_at <= time.time())


def _delete(db: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    db.execute(
        stored_secrets.delete().where(stored_secrets.c.name.in_(sa.select(_SECRET + sign_ins.c.id).where(which)))
    )
    db.execute(sign_ins.delete().where(which))


def _latest(db: sa.Connection, *where: sa.ColumnElement[bool]) -> SignIn | None:
    query = sa.select(sign_ins).where(*where, sign_ins.c.expires_at > time.time())
    row = db.execute(query.order_by(sign_ins.c.expires_at.desc()).limit(1)).first()
    return from_row(row, SignIn) if row else None


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
