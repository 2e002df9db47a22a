"""Complete reviews kept on disk, so that asking again about the same change costs nothing."""

import hashlib
import logging
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nitless import __version__
from nitless.core.files import write_atomically
from nitless.core.reason import decode_reason, encode_reason
from nitless.core.report import Report, Usage
from nitless.llm.endpoint import Endpoint
from nitless.review.engine.prompt import prompt_text
from nitless.review.engine.verification import needs_verifying
from nitless.review.input import ReviewInput

log = logging.getLogger(__name__)

MAX_KEPT = 500
_FROM_CACHE = "This reuses an earlier review of the same change, so it cost nothing. `--full` asks the model again."


class _Entry(msgspec.Struct):
    report: Report
    verified: set[str]  # The fingerprints of the findings that had a second look.


class ReportCache:
    """The cache entry for one change, with its settings and model."""

    def __init__(self, data_folder: Path, review: ReviewInput, endpoint: Endpoint) -> None:
        change = review.change
        settings = replace(review.settings, fail_on=None)
        inputs = (
            change.revisions,
            change.description,
            review.history,
            review.paths,
            settings,
            endpoint.url,
            endpoint.model,
        )
        key = msgspec.json.encode((__version__, prompt_text("system"), *inputs))
        self._file = data_folder / "reviews" / f"{hashlib.sha256(key).hexdigest()[:32]}.json"
        self._settings = review.settings
        self._left_out = change.left_out
        self._paths = {file.path for file in change.files}

    def load(self) -> Report | None:
        try:
            entry = msgspec.json.decode(self._file.read_bytes(), type=_Entry, dec_hook=decode_reason)
        except (OSError, msgspec.MsgspecError):
            return None
        report = entry.report
        # With this `fail_on`, a finding would block that was never verified.
        if not self._verified(report) <= entry.verified:
            return None
        files = [*(file for file in report.files if file.path in self._paths), *self._left_out]
        files.sort(key=lambda file: file.path)
        return replace(report, usage=Usage(), files=tuple(files), notices=(*report.notices, _FROM_CACHE))

    def save(self, report: Report) -> None:
        folder = self._file.parent
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            entry = _Entry(report, self._verified(report))
            write_atomically(self._file, msgspec.json.encode(entry, enc_hook=encode_reason), mode=0o600)
            for old in sorted(folder.glob("*.json"), key=lambda file: -file.stat().st_mtime)[MAX_KEPT:]:
                old.unlink()
        except OSError as error:
            log.warning("The review could not be cached: %s", error)

    def _verified(self, report: Report) -> set[str]:
        findings = (*report.findings, *report.withheld)
        return {finding.fingerprint for finding in findings if needs_verifying(finding, self._settings)}
