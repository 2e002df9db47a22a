"""Run the type checkers beside the model. Its first call waits briefly for them; later results are still reported."""

import asyncio
import os
import threading
from typing import TYPE_CHECKING

from msgspec.structs import replace

from nitless.config.folders import data_folder
from nitless.context.gather import TracedContext
from nitless.core.context import Context
from nitless.core.text import clip, count
from nitless.review.engine.planning import RequestPlan
from nitless.review.findings.incremental import PriorReviews
from nitless.review.input import ReviewInput

if TYPE_CHECKING:
    from nitless.checks.checkers.run import CheckerResults

NOT_CHECKED = "Not type-checked: "
WAIT_SECONDS = 3
_MAX_EVIDENCE = 20
_EVIDENCE = "New type errors with this change. Dependencies were not installed, so confirm each before you report it:"


class TypeChecks:
    """The run of the checkers for one review, as a context manager. It starts only if a change calls for it."""

    def __init__(self, review: ReviewInput, prior: PriorReviews, context: TracedContext) -> None:
        self._review, self._context = review, context
        active = (p.finding for p in prior.posted if p.trusted and (p.state == "open" or p.only_resolved))
        self._earlier = [finding for finding in active if finding.checker]
        self._stop = threading.Event()
        self._task: asyncio.Task[CheckerResults] | None = None
        self._is_late = False

    def __enter__(self) -> "TypeChecks":
        if self._review.settings.type_checkers and (self._earlier or may_break_users(self._context)):
            self._task = asyncio.create_task(asyncio.to_thread(self._run))
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    async def add_to_plan(self, plan: RequestPlan) -> RequestPlan:
        """Adds the checkers' results to the plan, if they are ready within `WAIT_SECONDS`.

        There is no time limit if a checker has an open finding from an earlier review, or if the plan has no parts.
        """
        if self._task is None:
            return plan
        await asyncio.wait([self._task], timeout=WAIT_SECONDS if plan.context.parts and not self._earlier else None)
        if not self._task.done():
            self._is_late = True
            return plan
        results = self._task.result()
        rows = [f"{e.path}:{e.line}: {clip(e.message, 200)}" for e in results.evidence[:_MAX_EVIDENCE]]
        notes = ("\n".join([_EVIDENCE, *rows]),) if rows else ()
        parts = tuple(replace(part, notes=(*part.notes, *notes)) for part in plan.context.parts)
        context = replace(plan.context, findings=tuple(results.findings), parts=parts)
        return replace(plan, background=replace(plan.background, certain=context.findings), context=context)

    async def finish(self, prior: PriorReviews, context: Context) -> tuple[PriorReviews, Context]:
        """Adds the findings and notices. A checker's earlier finding is fixed only if that checker now clears it."""
        unproven = {finding.fingerprint for finding in self._earlier}
        if self._task:
            results = await self._task
            unproven -= results.cleared
            notices = [f"{NOT_CHECKED}{gap}" for gap in results.gaps]
            if self._is_late and (errors := results.evidence):
                first = f"{errors[0].path}:{errors[0].line}"
                notices.append(
                    f"The model did not see {count(len(errors), 'possible type error')}, such as at {first}."
                )
            others = (found for found in context.findings if found not in (*self._context.findings, *results.findings))
            context = replace(context, findings=(*results.findings, *others), limits=(*context.limits, *notices))
        return replace(prior, proven_fixed=prior.proven_fixed - unproven), context

    def _run(self) -> "CheckerResults":
        from nitless.checks.checkers.process import Host  # Most reviews need none of these imports.
        from nitless.checks.checkers.run import check_change

        review = self._review
        host = Host(review.data_folder or data_folder(os.environ), self._stop, may_install=review.install_checkers)
        return check_change(review.repo, review.change, review.settings, host, self._context, self._earlier)


def may_break_users(context: Context) -> bool:
    """Whether the change may break code that uses it. A new member counts, since it may be a required field."""
    return any(found.how != "body" and (found.how != "added" or "." in found.name) for found in context.touched)
