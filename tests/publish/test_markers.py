import base64
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from nitless.core.finding import CodeLocation
from nitless.core.history import ReviewedPatch
from nitless.core.pulls import PullRef, RepoRef
from nitless.publish.dismissals import is_rejection
from nitless.publish.marker_formats import StatusState, StoredFinding
from nitless.publish.markers import Markers, ParsedMarker, visible_text
from tests.findings import a_finding

REPO = RepoRef("https://forge.example", "acme/tool")
MARKERS = Markers(["key"], PullRef(REPO, 1), html=True)


@given(st.text(), st.booleans())
def test_content_comes_back_whole(content, html):
    markers = Markers(["key"], PullRef(REPO, 1), html=html)
    comment = markers.write("review", content, "Body")
    assert markers.read("review", str, comment.replace("\n", "\r\n")) == ParsedMarker(content, trusted=True)
    assert visible_text(comment) == "Body"


def test_without_html_the_marker_is_still_hidden():
    comment = Markers(["key"], PullRef(REPO, 1), html=False).write("status", "x" * 500, "Body")
    assert MarkdownIt("commonmark", {"html": False}).render(comment) == "<p>Body</p>\n"


@pytest.mark.parametrize(
    "other",
    [
        Markers(["another key"], PullRef(REPO, 1), html=True),
        Markers(["key"], PullRef(REPO, 2), html=True),
        Markers(["key"], PullRef(RepoRef("https://other.example", REPO.name), 1), html=True),
    ],
)
def test_a_marker_from_elsewhere_is_not_trusted(other):
    assert MARKERS.read("status", str, other.write("status", "x")) == ParsedMarker("x", trusted=False)


def test_a_marker_counts_only_on_the_first_line_and_for_its_kind():
    comment = MARKERS.write("review", "x")
    assert MARKERS.read("review", str, f"Quoting you:\n{comment}") is None
    assert not MARKERS.read("status", str, comment.replace(":review:", ":status:")).trusted


def test_a_marker_that_unpacks_to_a_flood_is_refused():
    flood = base64.b64encode(zlib.compress(b'"' + b"a" * 2**24 + b'"')).decode()
    assert MARKERS.read("status", str, f"<!-- nitless:1:status:{flood}:00 -->") == ParsedMarker(None, trusted=False)


@given(st.integers(0, 60), st.characters())
def test_no_damaged_marker_lends_trust_to_other_content(index, character):
    comment = MARKERS.write("status", "content")
    found = MARKERS.read("status", str, comment[:index] + character + comment[index + 1 :])
    assert found is None or not found.trusted or found.content == "content"


@pytest.mark.parametrize(
    "reply",
    [
        "Not a bug.",
        "false positive: see above",
        "won’t fix",
        "This is intentional, we retry",
        "/nitless:dismiss",
        "@nitless[bot] dismiss",
        "No, that's by design",
        "👎",
        "\ufeffRejected.\r\n",
        "Dismissed as a false positive",
        "/nitless:dismiss the caller checks it, see?",
        "!dismiss",
        "Won't fix: it is good enough for now",
        "Not a bug (see https://example.org/?q=1) - `a?.b` is safe",
        "False positive because the size is fixed at compile time",
        "By design.\n\nCould you review again?",
    ],
)
def test_a_reply_that_rejects(reply):
    assert is_rejection(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "Good catch",
        "Is this a false positive?",
        "Not a bug?",
        "> not a bug\nI disagree",
        "Intended behaviour is a retry",
        "This is not intended, will fix",
        "Rejected requests are lost too",
        "reject() is now called on error, thanks",
        "dismiss(true) closes the dialog",
        "reject.call(this) was missing",
        "reject-on-error is set",
        "`reject` is called",
        "    reject;",
        "!intended",
        "It is rejected, thanks",
        "Rejected as invalid by the parser",
        "reject: now called on error",
        "No false positive, sadly",
        "Not a bug anymore, thanks",
        "Not a problem, will fix",
        "Not a problem. Fixed in the next commit",
        "By design... or so we said",
        "Intended, but it is wrong",
        "False positive: no.",
        "Intended: 0\nActual: a crash",
        "By design.\nOr is it?",
        '"Not a bug" is what I hoped',
    ],
)
def test_a_reply_that_does_not(reply):
    assert not is_rejection(reply)


def test_a_version_1_marker_in_a_users_pull_request_still_opens():
    comment = (
        "<!-- nitless:1:status:eNpNUMtqxDAM/BWjUwshdAulkFvv/YNSFsWWE7FeOyvbu11C/r1yoI+bRo/RzKwgNWYYnjuo2cHw1L90YGe"
        "UiXb0qlDoynRreIURM8EAI3QwE2oLZi0XLHbWetE61/MZ5a7ozbls0IRkTz1sHZxoKTB8rOA5TiSLcFQM/qBXnkPjxX65KwocFR06oOiO"
        "v6Bw2ZfeldBwNpGuJEYokIpyemax0JT23zaJkC2Rcm6a2iaXNph5aoptip4dRUt/PY8cqtAxW4oonJoFk0lXnbEYgj67IZdsfBLTGHs9u"
        "tRUGsfuEu2lstDD4y6mtqjWH2vjf2sad9b32k7BtWw8f7WAi1TaPrdv5TuC+Q==:39185492b99547cf2c3bc4292860dcaa -->"
    )
    kept = StoredFinding.of(a_finding(fingerprint="f1", cause=CodeLocation("b.py", 2, "old")), fixed=True)
    ledger = StatusState(
        runs=2, usd=0.5, charged=0.75, reviewed=ReviewedPatch("b", "h", "p", "Adds a lock."), kept=(kept,)
    )
    assert MARKERS.read("status", StatusState, comment) == ParsedMarker(ledger, trusted=True)
