"""Both editions of Bitbucket wrap a page's items in `values`, and each points to the next page in its own way."""

from typing import Generic, TypeVar

import httpx2
from msgspec import Struct

from nitless.forges.api import Paging, Query, decode

T = TypeVar("T")


class Page(Struct, Generic[T], rename="camel"):
    """One page of a list. Only Cloud has `next`, and only Data Center the other two."""

    values: list[T]
    next: str | None = None
    is_last_page: bool = True
    next_page_start: int | None = None


class BitbucketPaging(Paging, frozen=True):
    """The paging of either edition."""

    def items(self, response: httpx2.Response, into: type[T]) -> list[T]:
        return decode(response, Page[into]).values  # type: ignore[valid-type]

    def next_query(self, response: httpx2.Response, first: Query, pages_read: int, items_read: int) -> Query | None:
        page = decode(response, Page[object])
        if page.next:
            return {**httpx2.URL(page.next).params, **first}
        return None if page.is_last_page or page.next_page_start is None else {**first, "start": page.next_page_start}
