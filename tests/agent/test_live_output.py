"""A command's output is safe to show wherever it has got to."""

import base64
import random

import pytest

from nitless.core.secrets import redact
from nitless.sandbox.base import without_partial_secret
from tests.made_up_secrets import github_token

PASSWORD = "Xq7vR2mKp9LwZ4tB"
KEY = base64.b64encode(random.Random(0).randbytes(111)).decode()
KEY_LINES = [KEY[:64], KEY[64:128], KEY[128:]]


@pytest.mark.parametrize(
    ("printed", "secrets"),
    [
        (f"the token is {github_token()} now", [github_token()[4:]]),
        (f'password = "{PASSWORD}"', [PASSWORD]),
        (f"cloning https://ann:{PASSWORD}@db.internal/x", [PASSWORD]),
        ("\n".join(["-----BEGIN RSA PRIVATE" + " KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"]), KEY_LINES),
    ],
    ids=["token", "assignment", "address", "key"],
)
def test_no_part_of_a_secret_shows_wherever_the_output_breaks_off(printed, secrets):
    whole = f"start\n{printed}\nend\n"
    for length in range(len("start\n"), len(whole) + 1):
        shown = redact(without_partial_secret(whole[:length]))
        assert shown.startswith("start\n") and not any(secret[:4] in shown for secret in secrets), shown
    assert shown == redact(whole)


def test_an_unfinished_line_shows_its_plain_words_and_progress():
    assert without_partial_secret("10%\r20%\rtests/test_app.py ....") == "10%\r20%\rtests/test_app.py ...."
