"""Write one review to its pull request."""

import logging
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden, NotFound, Rejected
from nitless.core.finding import Finding, Site, rank
from nitless.core.history import Posted, Reviewed, State
from nitless.core.pulls import DraftComment, DraftReview, Pull
from nitless.core.report import Verdict
from nitless.forges.protocols import Forge
from nitless.publish import writes
from nitless.publish.comments import finding_comment, review_text, with_state, write_up_text
from nitless.publish.history import Entry, Record
from nitless.publish.markers import Markers, visible_text
from nitless.publish.publication import MAX_STANDALONE, Outcome, Publication, plan, review_id
from nitless.publish.status import status_text
from nitless.publish.stored import Ledger, StoredFinding
from nitless.publish.style import Style

log = logging.getLogger(__name__)

_FIXED_STATUS_CHARS = 8000
_NOT_DISMISSED = "Our earlier verdict no longer holds, but the token may not dismiss it. Please dismiss it by hand."


class Delivered(Struct, frozen=True):
    new_findings: int = 0
    review_url: str = ""
    superseded: bool = False


class Publisher:
    """`record` is what the pull request holds now. It is newer than the outcome's when a delivery is repeated."""

    def __init__(self, forge: Forge, pull: Pull, markers: Markers, outcome: Outcome, record: Record) -> None:
        self._forge, self._pull, self._markers, self._outcome, self._record = forge, pull, markers, outcome, record
        self._report = outcome.report
        self._head = self._report.head or pull.head
        self._style = Style(forge.abilities, self._url)
        self._urls: dict[str, str] = {}
        self._review_url = ""

    async def publish(self) -> Delivered:
        """The status comment goes last: once it names this head as reviewed, everything else is in place."""
        publication = plan(self._outcome, self._record)
        refused = await self._post_review(publication)
        loose = [*publication.standalone, *refused]
        for finding in loose[:MAX_STANDALONE]:
            try:
                comment = await writes.post_comment(self._forge, self._pull.ref, self._comment(finding, inline=False))
                self._urls[finding.fingerprint] = comment.url
            except Rejected as error:
                log.warning("A finding goes in the status comment, because its own was refused: %s", error)
        await self._settle(publication)
        if self._report.write_up:
            body = self._markers.write("write-up", self._head, write_up_text(self._report, self._style))
            await writes.put_comment(self._forge, self._pull.ref, self._record.write_up, body)
        await self._put_status()
        return Delivered(sum(finding.source != "check" for finding in self._report.findings), self._review_url)

    async def record_spend(self) -> None:
        """A review that a new head overtook says nothing, but its cost still counts."""
        if self._record.ledger == self._spent(self._outcome.record.ledger):  # An earlier try counted it.
            return
        status = self._record.status
        text = visible_text(status.body) if status else "A newer commit overtook the first review."
        body = self._markers.write("status", self._spent(self._record.ledger), text)
        await writes.put_comment(self._forge, self._pull.ref, status, body)

    async def _post_review(self, publication: Publication) -> list[Finding]:
        """Gives the findings whose anchors the forge refused."""
        verdict, findings = publication.verdict, publication.inline
        text = review_text(self._report, verdict, self._outcome.block_on, self._style)
        if text and findings and not (verdict and self._forge.abilities.verdicts_apart):
            with suppress(Rejected):  # Then the comments go by themselves.
                await self._send(verdict, text, findings)
                return []
        refused = await self._send_comments(findings) if findings else []
        if text:
            await self._send(verdict, text, [])
        return refused

    async def _send_comments(self, findings: list[Finding]) -> list[Finding]:
        """A forge does not say which anchor it refuses, so a refused batch is halved."""
        try:
            await self._send(None, "", findings)
        except Rejected as error:
            log.warning("A review's comments were refused: %s", error)
            if len(findings) == 1:
                return findings
            middle = len(findings) // 2
            return await self._send_comments(findings[:middle]) + await self._send_comments(findings[middle:])
        return []

    async def _send(self, verdict: Verdict | None, text: str, findings: list[Finding]) -> None:
        name = review_id(self._report, verdict, findings, self._outcome.record)
        body = self._markers.write("review", name, text)
        marker = body.partition("\n")[0]
        posted = next((review for review in self._record.reviews if review.body.startswith(marker)), None)
        if posted is None or findings:
            anchors = self._outcome.placements
            comments = tuple(
                DraftComment(anchors[f.fingerprint].anchor, self._comment(f, inline=True)) for f in findings
            )
            draft = DraftReview(self._head, verdict or "comment", body, comments)
            posted = await writes.post_review(self._forge, self._pull, draft)
        self._review_url = posted.url
        self._urls |= {finding.fingerprint: posted.url for finding in findings}

    async def _settle(self, publication: Publication) -> None:
        for review in publication.superseded:
            try:
                await self._forge.dismiss_review(self._pull.ref, review, "Superseded by a newer review.")
            except (Forbidden, Rejected) as error:
                log.warning("Our earlier verdict could not be dismissed: %s", error)
                self._report = replace(self._report, notices=(*self._report.notices, _NOT_DISMISSED))
        for entry in publication.fixed:
            await self._restate(entry, entry.posted.finding, fixed=True)
            await self._set_resolved(entry, resolved=True)
        for entry, finding in publication.restated:
            if entry.posted.state == "fixed":
                await self._set_resolved(entry, resolved=False)
            await self._restate(entry, finding, fixed=False)

    async def _restate(self, entry: Entry, finding: Finding, *, fixed: bool) -> None:
        if entry.comment:
            text = with_state(visible_text(entry.comment.body), self._head if fixed else None)
            body = self._markers.write("finding", StoredFinding.of(finding, fixed=fixed), text)
            try:
                await self._forge.edit_comment(self._pull.ref, entry.comment, body)
            except NotFound:
                log.info("A finding's comment was deleted meanwhile.")

    async def _set_resolved(self, entry: Entry, *, resolved: bool) -> None:
        if entry.thread and self._forge.abilities.resolves_threads and bool(entry.thread.resolved_by) != resolved:
            try:
                await (self._forge.resolve_thread if resolved else self._forge.reopen_thread)(
                    self._pull.ref, entry.thread
                )
            except (Forbidden, NotFound) as error:  # The comment itself says whether it is fixed.
                log.info("A thread was left as it is: %s", error)

    async def _put_status(self) -> None:
        report, standing = self._report, self._standing()
        own = {entry.posted.finding.fingerprint for entry in self._record.entries if entry.comment} | self._urls.keys()
        homeless = [posted for posted in standing if posted.finding.fingerprint not in own]
        homeless.sort(key=lambda posted: (posted.state != "open", -rank(posted.finding.severity)))
        kept = [StoredFinding.of(p.finding, fixed=p.state == "fixed", shown=p.shown) for p in homeless]
        ledger = self._spent(self._outcome.record.ledger)
        if report.patch and report.base:
            reviewed = Reviewed(report.base, self._head, report.patch, report.summary, report.unsure)
            ledger = replace(ledger, reviewed=reviewed)
        elif any(finding.source == "model" for finding in report.findings):
            ledger = replace(ledger, reviewed=None)  # Only a whole review can settle what a partial one found.
        limit = self._forge.abilities.max_body
        while len(marker := self._markers.write("status", ledger := replace(ledger, kept=tuple(kept)))) > limit // 3:
            kept, forgotten = kept[: len(kept) * 3 // 4], kept[len(kept) * 3 // 4 :]
            if any(self._blocks(stored) for stored in forgotten):
                ledger = replace(ledger, reviewed=None)  # Only a whole review can find it again.
        text = status_text(report, standing, ledger, self._style, limit - len(marker) - _FIXED_STATUS_CHARS)
        await writes.put_comment(self._forge, self._pull.ref, self._record.status, f"{marker}\n\n{text}")

    def _standing(self) -> list[Posted]:
        report = self._report
        earlier = {entry.posted.finding.fingerprint: entry.posted for entry in self._record.entries}
        now = {name: posted for name, posted in earlier.items() if posted.state != "open"}
        for finding in (*report.open_findings, *report.fixed):
            name = finding.fingerprint
            url = self._urls.get(name) or (earlier[name].url if name in earlier else "")
            if finding.source != "check":
                state: State = "fixed" if finding in report.fixed else "open"
                now[name] = Posted(finding, state, shown=finding not in report.withheld, url=url)
        return list(now.values())

    def _blocks(self, stored: StoredFinding) -> bool:
        return not stored.fixed and stored.finding.reaches(self._outcome.block_on)

    def _spent(self, before: Ledger) -> Ledger:
        usage = self._report.usage
        runs = before.runs + bool(self._report.base)
        return replace(before, runs=runs, usd=before.usd + (usage.usd or 0), charged=before.charged + usage.charged)

    def _comment(self, finding: Finding, *, inline: bool) -> str:
        placement = self._outcome.placements[finding.fingerprint] if inline else None
        return self._markers.write(
            "finding", StoredFinding.of(finding), finding_comment(finding, placement, self._style)
        )

    def _url(self, site: Site) -> str:
        commit = self._report.base if site.side == "old" else None
        return self._forge.file_url(self._pull.ref.repo, commit or self._head, site.file, site.line)
