"""GitHub's GraphQL API, which reports its errors with status 200."""

from collections.abc import Mapping
from typing import Generic, TypeVar

import httpx2
import msgspec
from msgspec import Struct

from nitless.core.errors import Forbidden, ForgeError, NotFound
from nitless.forges import http_errors
from nitless.forges.api import Api

T = TypeVar("T")


class _Error(Struct):
    message: str = ""
    type: str = ""


class _Reply(Struct):
    data: object = None
    errors: list[_Error] = []


class _PageInfo(Struct, rename="camel"):
    has_next_page: bool
    end_cursor: str | None


class Nodes(Struct, Generic[T], rename="camel"):
    """One page of a GraphQL list."""

    nodes: list[T]
    page_info: _PageInfo | None = None


class InRepository(Struct, Generic[T]):
    """The answer to a query about one repository."""

    repository: T


def is_rate_limit(response: httpx2.Response) -> bool:
    try:
        errors = msgspec.json.decode(response.content, type=_Reply).errors
    except msgspec.DecodeError:
        errors = []
    return any(error.type.startswith("RATE_LIMIT") for error in errors) or http_errors.is_rate_limit(response)


async def run_query(
    api: Api, query: str, variables: Mapping[str, object], into: type[T], needs: str = "read access"
) -> T:
    """The request may be repeated, so a mutation must be one that does no harm twice."""
    reply = await api.post("", {"query": query, "variables": variables}, _Reply, needs=needs, repeatable=True)
    for error in reply.errors:
        what = f"GitHub's GraphQL API refused a request ({http_errors.one_line(error.message)})."
        if error.type in ("FORBIDDEN", "INSUFFICIENT_SCOPES"):
            raise Forbidden(f"{what} Check that the token has {needs}.")
        raise NotFound(what) if error.type == "NOT_FOUND" else ForgeError(what)
    try:
        return msgspec.convert(reply.data, into)
    except msgspec.ValidationError as problem:
        raise ForgeError(f"GitHub's GraphQL API gave an unexpected answer ({problem}).") from problem
