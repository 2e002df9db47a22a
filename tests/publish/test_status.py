import pytest
from msgspec.structs import replace

from nitless.core.change import FileOutcome
from nitless.core.context import AffectedDefinition
from nitless.core.finding import CodeLocation
from nitless.core.history import PostedFinding
from nitless.core.reason import Reason
from nitless.core.report import CheckResult, Report
from nitless.publish.markdown import MarkdownStyle
from nitless.publish.marker_formats import StatusState, StoredFinding
from nitless.publish.status_comment import status_text
from tests.findings import a_finding


@pytest.mark.parametrize("room", [21_000, 44_000, 65_000])
@pytest.mark.parametrize("filler", ["word ", "<a@"])
def test_the_status_fits_its_room_however_much_there_is_to_say(room, filler):
    text = filler * 1000
    uses = tuple(CodeLocation(f"{text[:200]}{number}", 1) for number in range(9))
    report = Report(
        status="partial",
        reason=Reason.plain(text),
        summary=text[:1500],
        notices=(text,) * 50,
        files=(FileOutcome(text, "failed", text),) * 500,
        checks=(CheckResult(text, "pass", "fail", text),) * 20,
        touched=(AffectedDefinition(name=text, file="a.py", how="body", uses=uses, use_count=9),) * 100,
    )
    finding = a_finding(title=text[:200], failure_scenario=text[:400])
    standing = [PostedFinding(replace(finding, fingerprint=str(n), introduced=n % 2 == 0)) for n in range(200)]
    ledger = StatusState(kept=tuple(StoredFinding.of(posted.finding) for posted in standing))

    status = status_text(report, standing, ledger, MarkdownStyle(), room)

    assert (len(status) <= room, "Review partial" in status, "**200 open**" in status) == (True, True, True)
    assert "<details>" in status
