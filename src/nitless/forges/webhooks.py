"""What reading a webhook takes on any forge."""

import hashlib
import hmac
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar, Literal, NamedTuple, TypedDict, TypeVar

import msgspec

from nitless.core.errors import Rejected
from nitless.core.events import Event, Topic, UnhandledEvent, WebhookDelivery
from nitless.core.pulls import RepoRef, User
from nitless.forges.http_errors import one_line

T = TypeVar("T")


CommentAction = Literal["created", "edited", "deleted"]


class TopicAndActor(TypedDict):
    """The two fields that every event about an issue or a pull request has."""

    topic: Topic
    actor: User


class ParsedBody(NamedTuple):
    """What a webhook's body holds. `name` is shown if none of `events` is set; `repo_id` is the forge's own id."""

    name: str
    events: Iterable[Event | None]
    repo_name: str | None
    repo_id: int | str | None


class WebhookParser(ABC):
    """Verifies one site's webhook requests and turns them into events. Header names may have any letter case."""

    EVENT_HEADERS: ClassVar[tuple[str, ...]]
    DELIVERY_HEADERS: ClassVar[tuple[str, ...]]
    SIGNATURE_HEADERS: ClassVar[tuple[str, ...]] = ("x-hub-signature",)
    SIGNATURE_PREFIX: ClassVar[str] = "sha256="

    def __init__(self, site: str) -> None:
        self.site = site

    @abstractmethod
    def _parse_body(self, name: str, body: bytes) -> ParsedBody: ...

    def verify(self, headers: Mapping[str, str], body: bytes, secret: str) -> bool:
        given = header(headers, *self.SIGNATURE_HEADERS)
        expected = self.SIGNATURE_PREFIX + hmac.new(secret.encode(), body, "sha256").hexdigest()
        return bool(secret) and given.isascii() and hmac.compare_digest(expected, given)

    def parse(self, headers: Mapping[str, str], body: bytes) -> WebhookDelivery:
        """Raises `Rejected` for a malformed request. Every repository is on our site, whatever the body says."""
        if not (name := header(headers, *self.EVENT_HEADERS)):
            missing = self.EVENT_HEADERS[0]
            raise Rejected(f"The webhook has no {missing} header. Check that its address names the right forge.")
        delivery_id = header(headers, *self.DELIVERY_HEADERS)
        if not re.fullmatch(r"[!-~]{1,100}", delivery_id):
            delivery_id = hashlib.sha256(body).hexdigest()
        parsed = self._parse_body(name, body)
        repo = RepoRef(self.site, parsed.repo_name) if parsed.repo_name else None
        events = [event for event in parsed.events if event]
        first, *more = events or [UnhandledEvent(name=one_line(parsed.name)[:100], repo=repo)]
        return WebhookDelivery(delivery_id, first, tuple(more), str(parsed.repo_id or ""))


def read(body: bytes, into: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=into)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Rejected(f"The webhook's body is malformed: {one_line(str(error))}.") from error


def header(headers: Mapping[str, str], *names: str) -> str:
    lowered = {name.lower(): value for name, value in headers.items()}
    return next((lowered[name] for name in names if name in lowered), "")
