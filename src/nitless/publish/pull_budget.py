"""Keep `max_pr_cost_usd` among runs that share nothing but the pull request, as in CI or a terminal.

Before a run pays, it writes on the pull request what it may spend, and only then reads what the others have written.
So of any two runs at least one sees the other, and a run that is killed still counts.

A new comment notifies everyone, so a run that needs little writes in the status comment. No forge can edit a comment
on the condition that it is unchanged, so it waits, looks again, and repeats a reservation that was overwritten. A run
that needs much of what is left must not depend on such timing. It has a cost comment that no other run edits.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress

from nitless.core.errors import Forbidden, ForgeError, NotFound, OverBudget, Rejected
from nitless.core.pulls import Comment, Pull
from nitless.core.report import Attempt, Usage
from nitless.forges.protocols import Forge
from nitless.llm.budget import ROUNDING, Budget, Reservation
from nitless.net.retry import TRIES, backoff
from nitless.publish import writes
from nitless.publish.concurrent_runs import wait_for_slower_runs
from nitless.publish.costs import cost_comments, reservations_in, with_costs, with_reservations
from nitless.publish.history import PullRecord
from nitless.publish.markdown import MarkdownStyle, blocks
from nitless.publish.marker_formats import CARRIED_RUNS, RunSpend, StoredCost
from nitless.publish.markers import Markers, has_marker
from nitless.publish.plan import new_run_id
from nitless.publish.wording import dollars

log = logging.getLogger(__name__)

_SMALL_RUNS = 5  # The cap holds even if this many runs lose their reservations, beside one that spends its all.
_HEADROOM = 1.5  # Spares most later calls their own write. More would leave more behind when a run is killed.
_CLEANUP_SECONDS = 5  # A runner kills a cancelled job soon after asking it to stop.
_RESERVED = (
    "Working on `{head}`, with {usd} reserved for model calls. "
    "If this run is killed, that counts toward `max_pr_cost_usd` until someone deletes this comment."
)
_SETTLED = "After a run on `{head}`, {usd} of this pull request's `max_pr_cost_usd` is used."


class PullBudget(Budget):
    """One run's budget, which reserves on the pull request before it pays. Do the run's work inside `settling`.

    `add_to_status` adds the cost of a run, given its id, to the status comment.
    """

    def __init__(
        self,
        forge: Forge,
        pull: Pull,
        markers: Markers,
        record: PullRecord,
        add_to_status: Callable[[Usage, str], Awaitable[None]],
    ) -> None:
        super().__init__(0)
        self.run = new_run_id()
        self.reviews = 0  # What this run adds to the status comment's count of runs.
        self.is_posted = False  # Whether the status comment has this run's review, and so its cost.
        self.comment: Comment | None = None
        self.forge_error: ForgeError | None = None  # Why a reservation could not be made.
        self._forge, self._pull, self._markers = forge, pull, markers
        self._add_to_status = add_to_status
        self._known, self._reserved_by_others = record.state, record.reserved
        self._granted = 0.0
        self._others: dict[Comment, StoredCost] = {}
        self._status = record.status  # As last read.
        self._is_first = self._is_large = self._is_offered = False
        self._lock = asyncio.Lock()
        self._writing: asyncio.Task[None] | None = None

    async def reserve(self, purpose: str, model: str, usd: float, *, least: float | None = None) -> Reservation:
        while True:
            try:
                own = await super().reserve(purpose, model, usd, least=least)
            except OverBudget as error:
                if not (self._reserved_by_others and self.setting == "max_pr_cost_usd"):
                    raise
                raise OverBudget(
                    f"{error}, or delete the cost comment of any run that was killed. "
                    f"Unfinished runs have reserved {dollars(self._reserved_by_others)}"
                ) from None
            is_covered = False
            try:
                is_covered = not own.usd or await self._cover()
            except ForgeError as error:
                self.forge_error = error
                raise OverBudget(f"the cost could not be reserved on the pull request: {error}") from error
            finally:
                if not is_covered:
                    own.release()
            if is_covered:
                return own

    def give_to_status(self) -> Comment | None:
        """Our comment, if it may become the status comment, which spares a first review a second comment.

        A large run gives it only if no other run is in sight. Every later writer of the status comment then starts
        from our cost, so none can overwrite it.
        """
        self._is_offered = self._is_first or not self._is_large
        return self.comment if self._is_offered else None

    @asynccontextmanager
    async def settling(self) -> AsyncIterator[None]:
        """Replaces the reservation with the real cost at the end, even after an error or a cancellation."""
        seconds = None
        try:
            yield
        except asyncio.CancelledError:
            seconds = _CLEANUP_SECONDS
            raise
        finally:
            try:
                async with asyncio.timeout(seconds):
                    await self._settle()
            except Forbidden as error:
                log.info("The cost is not recorded on the pull request: %s", error)
            except (ForgeError, TimeoutError) as error:
                log.warning("The cost could not be recorded on the pull request: %s", str(error) or "timed out")

    @property
    def _left(self) -> float:
        return self.pull_cap_usd - self._known.charged - self._reserved_by_others

    @property
    def _most_for_a_small_run(self) -> float:
        return (self._left - self.limit_usd) / _SMALL_RUNS

    async def _cover(self) -> bool:
        """Whether enough is reserved for every call so far. If the cap forbids that, the limit is lowered."""
        async with self._lock:
            if self.committed > self._granted + ROUNDING and self._granted < self.limit_usd:
                try:
                    if self.comment or not await self._reserve_in_status():
                        await self._reserve_in_own_comment()
                except Forbidden:  # A read-only run posts nothing, so only what it has read limits it.
                    if self.comment or self._granted:
                        raise
                    self._granted, self._writing = self.limit_usd, None
            return self.committed <= self._granted + ROUNDING

    async def _reserve_in_status(self) -> bool:
        """False if there is no status comment, the run needs too much, or its reservation does not stay there."""
        if not self._status or self.committed > self._most_for_a_small_run:
            return False
        for writes_left in reversed(range(TRIES + 1)):
            began = time.monotonic()
            await self._read(self._status.author.login)
            held = reservations_in(self._markers, self._status).get(self.run, 0)
            if self.committed - ROUNDING <= held <= self._left:
                self._granted = held
                return True
            if not (self._status and writes_left and self.committed <= self._most_for_a_small_run):
                break
            usd = min(self.committed * _HEADROOM, self.limit_usd, self._most_for_a_small_run)
            with suppress(NotFound, Rejected):  # It was deleted meanwhile, or is full.
                await self._write(self._edit_status(self._status, usd))
            await wait_for_slower_runs(began)
        return False

    async def _reserve_in_own_comment(self) -> None:
        usd = min(self.committed * _HEADROOM, self.limit_usd)
        await self._write(self._put_reservation(usd))
        await self._read_after_own_comment()
        self._is_large |= self.committed > self._most_for_a_small_run
        self._granted = max(self._granted, min(usd, self._left))
        if self._granted < usd - ROUNDING:
            if self._granted < self.committed - ROUNDING:
                self.limit_usd, self.setting = self._granted, "max_pr_cost_usd"
            await self._write(self._put_reservation(self._granted))

    async def _read_after_own_comment(self) -> None:
        """Two runs that ask at once each see the other. The later comment's run gives way, so the earlier waits."""
        assert self.comment
        for tries in range(1, TRIES + 1):
            is_current = await self._read(self.comment.author.login)
            later = sum(cost.reserved for each, cost in self._others.items() if int(each.id) > int(self.comment.id))
            is_contested = self._left + ROUNDING < self.committed <= self._left + later + ROUNDING
            if is_current and (tries == TRIES or not is_contested):
                return
            if tries < TRIES:
                await asyncio.sleep(backoff(tries))
        raise ForgeError("the forge does not list the comment that was just posted")

    async def _read(self, me: str) -> bool:
        """Reads what other runs have spent and reserved. False if the list lacks our comment, and so may lack more."""
        ours = [each for each in await self._forge.comments(self._pull.ref) if each.author.login.lower() == me.lower()]
        others = [each for each in ours if not (self.comment and each.id == self.comment.id)]
        self._known, reserved = with_costs(self._known, self._markers, others)
        self._reserved_by_others = sum(usd for run, usd in reserved.items() if run != self.run)
        self._others = cost_comments(self._markers, others)
        self._status = next((each for each in others if has_marker(each.body, "status")), None)
        self._is_first = not (self._others or self._status)
        return len(others) < len(ours)

    async def _write(self, write: Coroutine[None, None, None]) -> None:
        """The write goes on if the run is cancelled meanwhile, so that `_settle` knows the comment and writes last."""
        earlier = self._writing

        async def in_turn() -> None:
            if earlier:
                await asyncio.wait([earlier])
            await write

        self._writing = asyncio.create_task(in_turn())
        await asyncio.shield(self._writing)

    async def _edit_status(self, status: Comment, usd: float) -> None:
        reservations = reservations_in(self._markers, status, but=[self.run]) | ({self.run: usd} if usd else {})
        await self._forge.edit_comment(
            self._pull.ref, status, with_reservations(self._markers, status.body, reservations)
        )

    async def _put_reservation(self, usd: float) -> None:
        text = _RESERVED.format(head=self._pull.head[:10], usd=dollars(usd))
        await self._put(StoredCost(self.run, reserved=usd), text)

    async def _settle(self) -> None:
        if self._writing:
            with suppress(ForgeError):  # Whoever began the write has reported that.
                await self._writing
        if not self.is_posted:
            if self.committed and not self._is_large:
                charge = Attempt("run", "", "ok", charged=self.committed)
                await self._add_to_status(Usage(usd=Usage.of(self.attempts).usd, attempts=(charge,)), self.run)
            elif self._writing and self._status and not self.committed:
                await self._read(self._status.author.login)
                if self._status and self.run in reservations_in(self._markers, self._status):
                    await self._edit_status(self._status, 0)
        if not self.comment or await self._has_become_status(self.comment):
            return
        await (self._settle_own_comment() if self._is_large and self.committed else self._delete([self.comment]))

    async def _has_become_status(self, comment: Comment) -> bool:
        """If posting failed, only the forge knows whether that write went through."""
        if self.is_posted or not self._is_offered:
            return self._is_offered
        listed = await self._forge.comments(self._pull.ref)
        return any(each.id == comment.id and has_marker(each.body, "status") for each in listed)

    async def _settle_own_comment(self) -> None:
        """The comment stays, since a slower writer of the status comment may overwrite our cost there.

        It takes over the costs in earlier ones, which are then deleted.
        """
        state = self._known.plus([RunSpend(self.run, self.reviews, Usage.of(self.attempts).usd or 0, self.committed)])
        settled = tuple(spend for spend in state.recent if spend.charged)[-CARRIED_RUNS:]
        text = _SETTLED.format(head=self._pull.head[:10], usd=dollars(state.charged))
        await self._put(StoredCost(self.run, settled=settled, total=state.charged), text)
        await self._delete([comment for comment, cost in self._others.items() if cost.settled])

    async def _put(self, cost: StoredCost, text: str) -> None:
        body = self._markers.write(
            "cost", cost, blocks(text, MarkdownStyle(self._forge.capabilities).byline("no model"))
        )
        self.comment = await writes.put_comment(self._forge, self._pull.ref, self.comment, body)

    async def _delete(self, comments: list[Comment]) -> None:
        for comment in comments:
            await writes.delete_if_possible(self._forge, self._pull.ref, comment)
