"""`nitless mcp`, under the SDK's own client."""

import os
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from nitless.cli.mcp import command
from nitless.core.errors import UsageError
from nitless.mcp.review import PAGE_CHARS, request_pages
from tests.command import NITLESS
from tests.fakes.model import finding, findings

FILES = {
    "lib.py": "def total(prices):\n    return sum(prices)\n",
    "app.py": "from lib import total\n\nprint(total([1]))  # Sums.\n# total is old\n",
    "other.py": "def total():\n    return 0\n\n\ntotal()\n",
}
EDITED = {"lib.py": "def total(prices, people):\n    return sum(prices) / people\n"}
DIVISION = finding("lib.py", 2, "return sum(prices) / people", title="Division by zero", severity="high")


def connect(work, **env):
    from mcp import Client, StdioServerParameters  # Slow, and every worker collects this file.

    env = os.environ | {"NITLESS_TYPE_CHECKERS": "false"} | env
    return Client(StdioServerParameters(command=NITLESS[0], args=[*NITLESS[1:], "mcp"], cwd=work.path, env=env))


async def call(client, tool, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert bool(result.is_error) == fails, result
    return result.content[0].text


async def test_an_agent_with_no_key_looks_edits_reviews_and_dismisses(work):
    work.commit(FILES)
    async with connect(work) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["review", "impact", "findings", "dismiss"]
        uses = await call(client, "impact", name="total")
        assert ("lib.py:1 (total)" in uses, "app.py:3: print(total([1]))" in uses, "app.py:4" in uses) == (1, 1, 0)
        assert "Nothing has changed" in await call(client, "impact")

        work.write(EDITED)
        broken = await call(client, "impact")
        assert ("Broken now:\n- app.py:3" in broken, "other.py" in broken.partition("Changed")[0]) == (True, False)

        request = await call(client, "review")
        assert "sum(prices) / people" in request
        change_id = re.search(r'"change_id": "(\w+)"', request)[1]
        await call(client, "review", fails=True, answers=[{"change_id": "0" * len(change_id), "findings": []}])
        report = await call(client, "review", answers=[{"change_id": change_id, "findings": [DIVISION]}])
        assert ("2 new findings" in report, "app.py:3" in report) == (True, True)

        found = re.search(r"Division by zero \[id (\w+)\]", await call(client, "findings"))[1]
        await call(client, "dismiss", ids=[found], reason="There is always someone.")
        assert "Division by zero" not in await call(client, "findings")

        work.write({"app.py": "from lib import total\n\nprint(total([1], 2))\n"})
        subprocess.run([*NITLESS, "review", "--no-type-checkers"], cwd=work.path, check=True, capture_output=True)
        last, _, earlier = (await call(client, "findings")).partition("They may be fixed by now")
        assert (last.startswith("0 open findings"), "app.py:3" in last, "app.py:3" in earlier) == (True, False, True)

        assert "Unknown revision" in await call(client, "impact", fails=True, base="nowhere")
        assert "not the address of a pull request" in await call(client, "findings", fails=True, pull_url="nothing")
        assert "no page 9" in await call(client, "review", fails=True, page=9)


async def test_a_configured_model_reviews_unless_the_agent_asks_to(work, model):
    work.commit(FILES)
    work.write(EDITED)
    model.always(findings(DIVISION))
    async with connect(work, **model.env()) as client:
        assert "You are the reviewer" in await call(client, "review", self_review=True)
        assert "lib.py:2 (high) Division by zero" in await call(client, "review")


def test_long_requests_come_in_pages_that_lose_nothing():
    lines = [f"line {number}" for number in range(5000)]
    pages = request_pages(["\n".join(lines), "short"])
    assert (re.findall(r"line \d+", "".join(pages)), max(map(len, pages)) < PAGE_CHARS + 500) == (lines, True)
    assert ("`page` 2" in pages[0], "each of the 2 requests" in pages[-1]) == (True, True)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[mcp\]'"):
        CliRunner().invoke(command, catch_exceptions=False)
