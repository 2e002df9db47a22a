"""What reading a webhook takes on any forge."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from typing import TypedDict, TypeVar

import msgspec

from nitless.core.errors import Rejected
from nitless.core.events import Topic, UnhandledEvent
from nitless.core.pulls import RepoRef, User
from nitless.forges.http_errors import one_line

T = TypeVar("T")


class TopicAndActor(TypedDict):
    topic: Topic
    actor: User


def read(body: bytes, into: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=into)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Rejected(f"The webhook's body is malformed: {one_line(str(error))}.") from error


def header(headers: Mapping[str, str], names: tuple[str, ...]) -> str:
    lowered = {name.lower(): value for name, value in headers.items()}
    return next((lowered[name] for name in names if name in lowered), "")


def event_name(headers: Mapping[str, str], names: tuple[str, ...]) -> str:
    if not (name := header(headers, names)):
        raise Rejected(f"The webhook has no {names[0]} header. Check that its address names the right forge.")
    return name


def delivery_id(headers: Mapping[str, str], names: tuple[str, ...], body: bytes) -> str:
    given = header(headers, names)
    return given if re.fullmatch(r"[!-~]{1,100}", given) else hashlib.sha256(body).hexdigest()


def is_signed(given: str, prefix: str, body: bytes, secret: str) -> bool:
    expected = prefix + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return bool(secret) and given.isascii() and hmac.compare_digest(expected, given)


def unknown(name: str, site: str, repo: str | None) -> UnhandledEvent:
    return UnhandledEvent(name=one_line(name)[:100], repo=RepoRef(site, repo) if repo else None)
