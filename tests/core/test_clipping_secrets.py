import pytest

from nitless.context.layout.numbered_lines import numbered
from nitless.core.secrets import redact
from nitless.core.text import clip
from nitless.sandbox.base import OutputBuffer
from tests.made_up_secrets import github_token, letters


@pytest.mark.parametrize(
    ("around", "secret"),
    [("see {} now", github_token()), ('password = "{}" # set', letters(14)), ("db://app:{}@corp.io", letters(14))],
    ids=["token", "password", "url"],
)
def test_no_limit_leaves_the_first_part_of_a_secret(around, secret):
    text = around.format(secret)
    for limit in range(1, len(text) + 1):
        assert secret[:3] not in redact(clip(text, limit))
        assert len(clip(text, limit)) <= limit
        assert secret[:3] not in redact(next(numbered([text], [1], limit)))


async def test_the_gap_in_a_commands_output_leaves_no_part_of_a_token():
    output = OutputBuffer(keep_bytes=100, max_bytes=10_000)
    await output.add(f"first {github_token()} {'and so on ' * 50}{github_token(1)} {'end ' * 15}".encode())
    assert output.text == f"first \n[581 bytes left out]\n {'end ' * 15}"
