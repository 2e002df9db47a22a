import msgspec
import pytest
import sqlalchemy as sa

from nitless.core.reason import Reason, decode_reason, encode_reason
from nitless.core.report import Report
from nitless.core.secrets import MASK
from nitless.store import checkpoints


@pytest.mark.parametrize(
    ("reason", "text"),
    [
        (Reason("merge_conflict", "a.py: line 1,\nand more"), "merge_conflict: a.py: line 1,\nand more"),
        (Reason.plain("1 file could not be read: a.py"), "1 file could not be read: a.py"),
    ],
)
def test_json_holds_a_reason_as_one_text(reason, text):
    data = msgspec.json.encode(Report(status="skipped", reason=reason), enc_hook=encode_reason)
    assert msgspec.json.decode(data)["reason"] == text
    assert msgspec.json.decode(data, type=Report, dec_hook=decode_reason).reason == reason


def test_a_message_that_looks_like_a_code_is_no_code():
    assert Report(status="skipped", reason=Reason.plain("no_changes: said by a file name")).skip_code == ""


def test_a_row_holds_a_reason_as_one_text_with_its_secrets_masked():
    token = "ghp_" + "aB3dE5fG7hJ9" * 3
    engine = sa.create_engine("sqlite://")
    with engine.begin() as db:
        checkpoints.stops.create(db)
        checkpoints.ask_to_stop(db, "job", Reason("cancelled", f"Sent {token} by mistake."))
        stored = db.scalar(sa.text("SELECT reason FROM stops"))
        reason = checkpoints.asked_to_stop(db, ["job"])["job"]
    engine.dispose()
    assert (reason.code, stored) == ("cancelled", f"cancelled: {reason.message}")
    assert MASK in stored and token not in stored
