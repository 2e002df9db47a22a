"""Keep `max_pr_cost_usd` among runs that share nothing but the pull request, as in CI or a terminal.

A run that needs much of what is left reserves it first. No forge can edit a comment on the condition that it is
unchanged, so such a run has a cost comment that no other edits. It writes there what it may spend, and only then reads
the others. So of any two such runs, at least one sees the other.

A new comment notifies everyone, so a run that needs little only adds its cost to the status comment afterwards.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from nitless.core.errors import Forbidden, ForgeError, OverBudget
from nitless.core.pulls import Comment, Pull
from nitless.core.report import Attempt, Usage
from nitless.forges.protocols import Forge
from nitless.llm.budget import ROUNDING, Budget, Reservation
from nitless.net.retry import TRIES, backoff
from nitless.publish import writes
from nitless.publish.costs import cost_comments, with_costs
from nitless.publish.history import PullRecord
from nitless.publish.markdown import MarkdownStyle, blocks
from nitless.publish.marker_formats import CARRIED_RUNS, RunSpend, StoredCost
from nitless.publish.markers import Markers, has_marker
from nitless.publish.plan import new_run_id
from nitless.publish.wording import dollars

log = logging.getLogger(__name__)

_UNRESERVED_RUNS = 5  # The cap holds for this many runs at once that reserve nothing, beside one that spends its all.
_HEADROOM = 1.5  # Spares most later calls their own write. More would leave more behind when a run is killed.
_CLEANUP_SECONDS = 5  # A runner kills a cancelled job soon after asking it to stop.
_RESERVED = (
    "A run on `{head}` has reserved {usd} for model calls. "
    "If it is killed, that counts toward `max_pr_cost_usd` until someone deletes this comment."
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
        self._is_first = self._is_status = False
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
                    f"{error}, or delete the comment of any run that was killed. "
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

        Every later writer of the status comment then starts from our cost, so none can overwrite it.
        """
        self._is_status = self._is_first
        return self.comment if self._is_status else None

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

    async def _cover(self) -> bool:
        """Whether enough is reserved for every call so far. If the cap forbids that, the limit is lowered."""
        async with self._lock:
            spare = self.pull_cap_usd - self._known.charged - self._reserved_by_others - self.limit_usd
            if not self._writing and self.committed <= spare / _UNRESERVED_RUNS:
                return True
            if self.committed > self._granted + ROUNDING and self._granted < self.limit_usd:
                await self._ask_for(min(self.committed * _HEADROOM, self.limit_usd))
            return self.committed <= self._granted + ROUNDING

    async def _ask_for(self, usd: float) -> None:
        try:
            await self._write_reservation(usd)
        except Forbidden:  # A read-only run posts nothing, so only what it has read limits it.
            if self.comment:
                raise
            self._granted = self.limit_usd
            return
        self._granted = max(self._granted, min(usd, await self._left_for_us()))
        if self._granted < usd - ROUNDING:
            if self._granted < self.committed - ROUNDING:
                self.limit_usd, self.setting = self._granted, "max_pr_cost_usd"
            await self._write_reservation(self._granted)

    async def _left_for_us(self) -> float:
        """Two runs that ask at once each see the other. The later comment's run gives way, so the earlier waits."""
        assert self.comment
        for tries in range(1, TRIES + 1):
            listed = await self._forge.comments(self._pull.ref)
            ours = [each for each in listed if each.author.login.lower() == self.comment.author.login.lower()]
            others = [each for each in ours if each.id != self.comment.id]
            self._known, self._reserved_by_others = with_costs(self._known, self._markers, others)
            self._others = cost_comments(self._markers, others)
            self._is_first = not (self._others or any(has_marker(each.body, "status") for each in others))
            left = self.pull_cap_usd - self._known.charged - self._reserved_by_others
            later = sum(cost.reserved for each, cost in self._others.items() if int(each.id) > int(self.comment.id))
            is_current = len(others) < len(ours)  # A list that lacks our own comment may lack another's too.
            if is_current and (tries == TRIES or not left + ROUNDING < self.committed <= left + later + ROUNDING):
                return left
            if tries < TRIES:
                await asyncio.sleep(backoff(tries))
        raise ForgeError("the forge does not list the comment that was just posted")

    async def _write_reservation(self, usd: float) -> None:
        """The write goes on if the run is cancelled meanwhile, so that `_settle` knows the comment and writes last."""
        if self._writing:
            await asyncio.wait([self._writing])
        text = _RESERVED.format(head=self._pull.head[:10], usd=dollars(usd))
        self._writing = asyncio.create_task(self._put(StoredCost(self.run, reserved=usd), text))
        await asyncio.shield(self._writing)

    async def _settle(self) -> None:
        """The comment stays, since a slower writer of the status comment may overwrite our cost there.

        It takes over the costs in earlier ones, which are then deleted.
        """
        if self._writing:
            with suppress(ForgeError):  # Whoever began the write has reported that.
                await self._writing
        elif self.committed and not self.is_posted:
            charge = Attempt("run", "", "ok", charged=self.committed)
            await self._add_to_status(Usage(usd=Usage.of(self.attempts).usd, attempts=(charge,)), self.run)
        if self._is_status or not self._writing:
            return
        if not self.committed:
            await self._delete([self.comment] if self.comment else [])
            return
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
