"""Give a sandbox the stubs for hidden files that its fetches bring."""

import asyncio
from collections.abc import Collection

from nitless.agent.host_checkout import HostCheckout
from nitless.core.pulls import RepoRef
from nitless.git.checkout import archive_of
from nitless.git.stubs import Stubs
from nitless.sandbox.base import STUBS, Sandbox

STUB_IDS = f"{STUBS}/ids"
_LEAVE_OUT = """mkdir -p .git/info && cat >.git/info/sparse-checkout &&
git config core.sparseCheckout true && git config core.sparseCheckoutCone false"""


class SandboxStubs:
    """The stubs of one sandbox. Those that came with the checkout are in it. Later ones serve every clone."""

    sandbox: Sandbox

    def __init__(self, checkout: HostCheckout, repo: RepoRef, in_checkout: Stubs) -> None:
        self._checkout, self._repo, self._in_checkout = checkout, repo, in_checkout
        self._paths, self._shared = in_checkout.paths, frozenset[str]()
        self.fetched_tips: set[str] = set()  # The forge has these commits, so a saved bundle leaves them out.

    def has(self, repo: RepoRef, blob: str) -> bool:
        return blob in self._shared or (blob in self._in_checkout.blobs and repo.name == self._repo.name)

    async def add(self, repo: RepoRef, stubs: Stubs, tips: Collection[str]) -> None:
        if new := stubs.blobs - self._shared:
            ids = "".join(f"{blob}\n" for blob in self._shared | new).encode()
            archive = await asyncio.to_thread(archive_of, [*Stubs(blobs=new).objects(), ("ids", ids)])
            await self.sandbox.unpack(archive, STUBS)
            self._shared |= new
        if repo.name == self._repo.name:
            self.fetched_tips.update(tips)
            await self._leave_out(stubs.paths - self._paths)

    async def _leave_out(self, paths: frozenset[str]) -> None:
        """Keep these out of the work tree, except any that the agent has: git would ignore its edits to them."""
        checkout = self._checkout
        if paths and (paths := paths.difference(await asyncio.to_thread(checkout.files_of, checkout.files))):
            self._paths |= paths
            await self.sandbox.run(_LEAVE_OUT, seconds=60, stdin=Stubs(self._paths).sparse_patterns())
