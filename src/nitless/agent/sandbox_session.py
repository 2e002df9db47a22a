"""Open a turn's sandbox from the saved work, and copy its files back out."""

import asyncio
import functools
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nitless.agent.forge_tokens import ForgeTokens
from nitless.agent.host_checkout import HostCheckout
from nitless.agent.sandbox_stubs import STUB_IDS, SandboxStubs
from nitless.agent.state import SessionStorage
from nitless.broker.hidden_content import HiddenFiles
from nitless.broker.model_route import ModelRoute
from nitless.broker.server import Broker
from nitless.core.errors import GitError
from nitless.core.pulls import Identity, RepoRef
from nitless.core.secrets import redact_patch
from nitless.core.sessions import DiffChanged
from nitless.core.tasks import run_to_end
from nitless.git.bundle import MAX_BUNDLE_BYTES, TOO_LARGE, BadBundle, Bundle, should_rebundle, trees_in, worth_keeping
from nitless.git.checkout import export, stubs_for
from nitless.review.runtime import Runtime
from nitless.sandbox.base import BIN, HOME, ROOT, Sandbox, SandboxError, TooLarge, last_line, without_partial_secret
from nitless.sandbox.choose import choose_backend

log = logging.getLogger(__name__)

_MIN_CLONE_DEPTH = 20
_BUNDLE = f"{ROOT}/work.bundle"
_GIT_SECONDS = 600


class SaveResult(Struct, frozen=True):
    """What saving the sandbox's files found. `warning` tells the agent of a problem that it can fix."""

    changed: DiffChanged | None = None
    warning: str = ""


class SandboxSession:
    """The sandbox of one turn. It starts at the first command, and is saved after each step."""

    _stubs: SandboxStubs

    def __init__(
        self,
        checkout: HostCheckout,
        storage: SessionStorage,
        runtime: Runtime,
        tokens: ForgeTokens,
        author: Identity,
        *,
        is_trusted: bool,
    ) -> None:
        self._checkout, self._storage, self._runtime, self._tokens = checkout, storage, runtime, tokens
        self._author, self._is_trusted = author, is_trusted
        self.model_route: ModelRoute | None = None  # Only for an agent that runs inside the sandbox.
        self.broker_token = ""
        self.save_error = ""  # Why the files in the sandbox are newer than the saved ones.
        self._sandbox: Sandbox | None = None
        self._stack = AsyncExitStack()
        self._snapshot_id = ""

    @property
    def is_open(self) -> bool:
        return self._sandbox is not None

    async def sandbox(self) -> Sandbox:
        if self._sandbox is None:
            try:
                self._sandbox = await self._open()
            finally:
                if self._sandbox is None:
                    await self.close()
        return self._sandbox

    async def close(self) -> None:
        self._sandbox, self._snapshot_id = None, ""
        await self._stack.aclose()

    async def show_output(self, printed: str) -> None:
        """Put a running command's output on the session's page. It is masked whole: chunks may split a secret."""
        text = await asyncio.to_thread(redact_patch, without_partial_secret(printed))
        # Finish the write even if cancelled. If it ended after the step's save, the output would stay on the page.
        await run_to_end(self._storage.show_output(text))

    async def save(self) -> SaveResult:
        """Stage the files for the storage's next save. If they cannot be copied, the last good ones are kept."""
        if self._sandbox is None:
            return SaveResult()
        try:
            changed, self.save_error = await self._copy_files_out(self._sandbox), ""
        except GitError as error:
            self.save_error = str(error)
            return SaveResult(warning=f"[Your files could not be saved, and are lost unless you fix this: {error}]")
        why_unpushable = self._storage.state.why_unpushable
        return SaveResult(changed, why_unpushable and f"[This clone cannot be pushed. {why_unpushable}]")

    async def _copy_files_out(self, sandbox: Sandbox) -> DiffChanged | None:
        checkout, last_id = self._checkout, self._snapshot_id
        changed = await self._copy_bundle(sandbox, worth_keeping(checkout.bundles), last_id)
        if self._snapshot_id != last_id and await asyncio.to_thread(should_rebundle, checkout.repo, checkout.bundles):
            changed = await self._copy_bundle(sandbox, (), "") or changed
        return changed

    async def _copy_bundle(self, sandbox: Sandbox, earlier: Sequence[Bundle], last_id: str) -> DiffChanged | None:
        """Copy out a bundle of what the `earlier` bundles lack.

        Does nothing if the snapshot's id is still `last_id`.
        """
        trees = await asyncio.to_thread(trees_in, self._checkout.repo, earlier)
        env = {"BUNDLE": _BUNDLE, "LAST": last_id, "SAVED_TREES": " ".join(trees), "STUB_IDS": STUB_IDS}
        fetched = " ".join(self._stubs.fetched_tips).encode()
        result = await sandbox.run(
            sandbox_script("save"), seconds=_GIT_SECONDS, env=env, stdin=fetched, keep_bytes=2000
        )
        if not result.ok:
            raise BadBundle(f"{last_line(result.output)}.")
        snapshot_id, _, self._storage.state.why_unpushable = result.output.strip().partition("\n")
        if snapshot_id == last_id:
            return None
        path = self._checkout.new_bundle_path()
        try:
            with path.open("wb") as file:
                await sandbox.copy_out(_BUNDLE, file, max_bytes=MAX_BUNDLE_BYTES - sum(each.size for each in earlier))
            changed = await self._checkout.adopt(path, earlier)
        except TooLarge:
            if earlier:  # The earlier bundles may hold files deleted since, so one fresh bundle may fit.
                return await self._copy_bundle(sandbox, (), last_id)
            raise BadBundle(TOO_LARGE) from None
        finally:
            if path not in (bundle.path for bundle in self._checkout.bundles):
                path.unlink()
        self._snapshot_id = snapshot_id
        self._storage.state.progress.has_changed |= changed is not None
        return changed

    async def _open(self) -> Sandbox:
        checkout, state, settings = self._checkout, self._storage.state, self._checkout.settings
        settings = replace(settings, sandbox_clone_depth=max(settings.sandbox_clone_depth, _MIN_CLONE_DEPTH))
        backend = await choose_backend(settings, trusted=self._is_trusted, env=self._runtime.env)
        refs = self._refs()
        hidden = await asyncio.to_thread(checkout.hidden_files, list(refs.values()))
        stubs = await asyncio.to_thread(stubs_for, checkout.repo, refs.values(), settings, hidden.matches)
        self._stubs = SandboxStubs(checkout, self._storage.session.repo, stubs)

        async def find_hidden(repo: RepoRef) -> HiddenFiles:
            return hidden if repo.name == self._storage.session.repo.name else await checkout.hidden_in_other(repo)

        route = await self._tokens.route(self._runtime.http, find_hidden, self._stubs)
        broker = await self._stack.enter_async_context(
            Broker(settings.sandbox_hosts, model=self.model_route, forge=route)
        )
        sandbox = self._stubs.sandbox = await self._stack.enter_async_context(backend.open(broker))
        log.info("sandbox launched", extra={"session": self._storage.session.id, "backend": backend.name})
        make_archive = functools.partial(
            export, checkout.repo, state.start, settings, branch=state.branch, refs=refs, stubs=stubs
        )
        with await asyncio.to_thread(make_archive) as archive:
            await sandbox.unpack(archive)
        for number, bundle in enumerate(checkout.bundles):
            with bundle.path.open("rb") as file:
                await sandbox.write(f"{_BUNDLE}.{number:05}", file)
        if checkout.lost_patch:
            await sandbox.write(f"{HOME}/earlier.patch", checkout.lost_patch.encode())
        await sandbox.write(f"{BIN}/gh", sandbox_script("gh").encode(), executable=True)
        env = {"AUTHOR_NAME": self._author.name, "AUTHOR_EMAIL": self._author.email, "BUNDLE": _BUNDLE}
        env["ORIGIN"] = f"{self._storage.session.repo}.git"
        if not (restored := await sandbox.run(sandbox_script("restore"), seconds=_GIT_SECONDS, env=env)).ok:
            raise SandboxError(f"The checkout could not be set up: {last_line(restored.output)}.")
        self.broker_token, state.why_unpushable = broker.token, ""
        return sandbox

    def _refs(self) -> dict[str, str]:
        """The refs for the sandbox's clone. The forge has their commits, so a saved bundle leaves those out."""
        base, state, work = self._checkout.base, self._storage.state, self._checkout.work
        known = [state.start, base.tip]
        if work:
            known += work.bases
        if base.revisions:
            known.append(base.revisions.base)
        branches = {} if base.is_in_fork else {base.branch: base.tip}
        if state.pushed:
            branches[state.branch] = self._checkout.our_tip or state.pushed
            known.append(state.pushed)
        refs = {f"refs/nitless/bases/{commit}": commit for commit in known}
        return refs | {f"refs/remotes/origin/{name}": commit for name, commit in branches.items()}


@functools.cache
def sandbox_script(name: str) -> str:
    return Path(__file__).with_name("scripts").joinpath(f"{name}.sh").read_text(encoding="utf-8")
