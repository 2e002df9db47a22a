"""One review: what it found, read and spent. It can be asked for again, or cancelled."""

import asyncio
import secrets
import time
import zlib

import msgspec
import sqlalchemy as sa
from starlette.responses import Response

from nitless.core.change import Description, FileDiff, Revisions
from nitless.core.errors import GitError, NitlessError
from nitless.core.events import ReviewRequested, Topic, WebhookDelivery
from nitless.core.ignore import IgnoreRules
from nitless.core.pulls import PullRef, Remote, User
from nitless.core.reason import Reason, encode_reason
from nitless.core.report import Attempt, Report, Usage
from nitless.git.cache import CachedRepo
from nitless.git.diff import read_change
from nitless.git.masked_files import masked_diffs
from nitless.git.repo import Repo
from nitless.policy import triggers
from nitless.server.web import diffs
from nitless.server.web.request import PageError, PageRequest, not_found
from nitless.service.events import intake
from nitless.service.requests import HOUR, TOO_MANY
from nitless.service.reviews import admission
from nitless.service.reviews.job import cancel_review
from nitless.service.reviews.unreviewed_checks import why_refused
from nitless.service.state import Service
from nitless.store import audit, event_log, findings, reviews
from nitless.store.reviews import ReviewRow
from nitless.store.spend import charges

_diff_readers = asyncio.Semaphore(2)


async def show(request: PageRequest) -> Response:
    """An active review's page polls with `seen`, a checksum of what it shows, and gets 204 if nothing changed."""
    review = await _review(request)

    def load(db: sa.Connection) -> dict[str, object]:
        rows = db.execute(sa.select(charges).where(charges.c.job == review.key).order_by(charges.c.made_at))
        calls = [(row.made_at, row.is_settled, msgspec.json.decode(row.attempt, type=Attempt)) for row in rows]
        return {
            "calls": calls,
            "usage": Usage.of([attempt for _, is_settled, attempt in calls if is_settled]),
            "report": reviews.report_of(db, review.id),
            "records": findings.of_pull(db, review.ref),
            "event": db.execute(sa.select(event_log.events).where(event_log.events.c.id == review.event_id)).first(),
            "siblings": reviews.page(db, reviews.of_pull(review.ref), limit=8),
        }

    found = await request.store.read(load)
    progress = str(zlib.crc32(msgspec.json.encode((review, found["calls"]), enc_hook=encode_reason)))
    if progress == request.query("seen"):
        return Response(status_code=204)
    may_act = bool(await request.viewers.may_trigger_in(request.viewer, [review.ref.repo]))
    return request.render("review.html", 200, review=review, progress=progress, may_act=may_act, **found)


async def show_changes(request: PageRequest) -> Response:
    """The diff is loaded separately from the page, since git may have to fetch the commits."""
    review = await _review(request)
    if not (report := await request.store.read(reviews.report_of, review.id)):
        raise not_found()
    try:
        files, problem = await _changed_files(request.service, review, report), None
    except NitlessError as error:
        files, problem = [], str(error)
    return request.render(
        "review_changes.html",
        findings=[(finding, *diffs.beside(finding, files)) for finding in report.open_findings],
        new=len(report.findings) + len(report.withheld),
        files=diffs.fitted(files),
        problem=problem,
    )


async def retry(request: PageRequest) -> Response:
    return request.redirect(f"/reviews/{await request_review(request, (await _review(request)).ref)}")


async def cancel(request: PageRequest) -> Response:
    review, name = await _review(request), request.viewer.name
    await require_trigger_user(request, review.ref)

    def write(db: sa.Connection) -> None:
        reason = Reason("cancelled", f"Cancelled in the web app by {name}.")
        cancel_review(db, request.service.queue, request.service.metrics, review, reason)
        audit.note(db, name, "cancelled", f"the review of #{review.number}", review.ref.repo)

    if review.is_active:
        await request.store.write(write)
    return request.redirect(f"/reviews/{review.id}")


async def request_review(request: PageRequest, ref: PullRef) -> int | None:
    """Queues a review of the present head, under the same rules as a comment that asks for one."""
    service, viewer, site = request.service, request.viewer, ref.repo.site
    repo_config = await require_trigger_user(request, ref)
    if not repo_config.in_scope:
        raise PageError(409, "No review was started", triggers.OUT_OF_SCOPE.message)
    requests = await request.store.read(event_log.requests_since, site, viewer.name, time.time() - HOUR)
    if sum(requests.values()) - requests.get(TOO_MANY, 0) >= repo_config.policy.commands_per_hour:
        raise PageError(429, "No review was started", "You have reached `commands_per_hour`. Ask again later.")
    pull, me = await service.forge(site).pull(ref), await service.forge(site).me()
    if skip := await why_refused(service, repo_config, pull):
        raise PageError(409, "No review was started", skip.message)
    topic = Topic(repo=pull.ref.repo, number=pull.ref.number, is_pull=True, title=pull.title, url=pull.url)
    event = ReviewRequested(topic=topic, actor=User(viewer.name), reviewer=me)

    def enqueue(db: sa.Connection) -> int | None:
        event_id = event_log.add(db, site, WebhookDelivery(f"web-{secrets.token_hex(16)}", event))
        assert event_id is not None
        decision = admission.queue_review(db, service.queue, service.metrics, event_id, pull, viewer.name, again=True)
        intake.record_decision(db, service, event_id, event, admission.LISTENER, decision)
        return decision.review_id

    return await request.store.write(enqueue)


async def require_trigger_user(request: PageRequest, ref: PullRef) -> triggers.RepoConfig:
    if not request.viewer.can_read(ref.repo):
        raise not_found()
    repo_config = await request.service.repo_config(ref.repo)
    if not await request.viewers.can_trigger(request.viewer, ref.repo, repo_config):
        raise PageError(403, "Not allowed", "You can read this repository, but only its trigger users can do this.")
    return repo_config


async def _review(request: PageRequest) -> ReviewRow:
    review = await request.store.read(reviews.get, request.number("id") or 0)
    if review is None or not request.viewer.can_read(review.ref.repo):
        raise not_found()
    return review


async def _changed_files(service: Service, review: ReviewRow, report: Report) -> list[FileDiff]:
    repo, base, head = review.ref.repo, report.base, report.head
    if not service.settings.retain_code:
        raise GitError("No code is kept here, because `retain_code` is off.")
    if not (base and head):
        raise GitError("The review ended before it had the commits.")
    cache = CachedRepo(service.config.data_folder, repo, (await service.repo_config(repo)).settings)

    def missing() -> list[str]:
        return [commit for commit in (base, head) if not (cache.repo.folder.exists() and cache.repo.commit(commit))]

    def fetch(remote: Remote, commit: str) -> None:
        with cache.lock:
            if not cache.repo.folder.exists():
                Repo.create(cache.repo.folder)
            if not cache.recover(remote, commit):
                raise GitError(f"The forge no longer serves commit {commit[:10]}.")

    async with _diff_readers:
        with service.caches.using(repo):
            for commit in await asyncio.to_thread(missing):
                await asyncio.to_thread(fetch, await service.forge(repo.site).remote(repo), commit)
            revisions = Revisions(base, head, base)
            change = await asyncio.to_thread(read_change, cache.repo, revisions, Description(), IgnoreRules(()))
            files = await asyncio.to_thread(masked_diffs, cache.repo, change.files)
    sent = {file.path for file in report.files if file.state != "skipped"}
    # Reviewed files first, since the page may not have room for every file's lines.
    return sorted(files, key=lambda file: file.path not in sent)
