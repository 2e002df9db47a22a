"""What the forge's git server says about a pull request's head. It costs no API call."""

import re
import time

import httpx2

from nitless.core.pulls import Pull, PullSource
from nitless.net.client import send_in_time

_PULL_REF = re.compile(r"(refs/(?!heads/)[\w-]+)/\d+/(\w+)")
_FRESH_SECONDS = 1  # Too short for another pull request to be opened and reviewed.


class HeadRefs:
    """The refs that point at the head. Where they cannot be listed, each answer is the cautious one."""

    def __init__(self, http: httpx2.AsyncClient, pull: Pull, source: PullSource) -> None:
        self._http, self._pull, self._source = http, pull, source
        self._numbered = _PULL_REF.fullmatch(source.head_ref)
        self._names: set[str] | None = None
        self._listed_at = 0.0

    async def confirm_head(self) -> bool:
        """True only if nothing has been pushed. The branch decides, since the pull request's ref can lag behind it."""
        if self._pull.from_fork:
            return False
        await self._list()
        return {self._source.head_ref, f"refs/heads/{self._pull.head_branch}"} <= (self._names or set())

    async def may_be_shared(self) -> bool:
        """False only if no other pull request's ref is at this head, so that the open ones need not be listed."""
        if self._names is None or time.monotonic() - self._listed_at > _FRESH_SECONDS:
            await self._list()
        if self._names is None or not self._numbered:
            return True
        others = filter(None, map(_PULL_REF.fullmatch, self._names - {self._source.head_ref}))
        return any(other.groups() == self._numbered.groups() for other in others)

    async def _list(self) -> None:
        """`git ls-remote` would get the same list with two processes and two requests."""
        remote, self._names, self._listed_at = self._source.remote, None, time.monotonic()
        if not self._numbered:  # A forge with no such refs cannot tell.
            return
        headers = {"Authorization": remote.authorization} if remote.authorization else {}
        request = self._http.build_request("GET", f"{remote.url}/info/refs?service=git-upload-pack", headers=headers)
        try:
            listing = await send_in_time(self._http, request)
        except httpx2.RequestError:
            return
        if listing.is_success and listing.content.endswith(b"\n0000"):  # Git ends a whole list like that.
            at_head = rf"{re.escape(self._pull.head)}[0-9a-f]* (refs/[^\0\n]+)".encode()
            self._names = {name.decode(errors="replace") for name in re.findall(at_head, listing.content)}
