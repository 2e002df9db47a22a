"""The open findings of a pull request, for `nitless findings` and the tool of that name."""

from collections.abc import Mapping

from nitless.config.layers import SettingsLayers
from nitless.core.text import count
from nitless.forges.connect import connect, parse_pull_url
from nitless.net.client import new_client
from nitless.publish.agent_text import HOW_TO_FIX, finding_lines, one_line
from nitless.publish.markdown import blocks, rows_that_fit
from nitless.publish.open_findings import OpenFindings, read_open_findings


async def fetch_findings(url: str, layers: SettingsLayers, env: Mapping[str, str], bot: str | None) -> OpenFindings:
    kind, ref = parse_pull_url(url, env)
    async with new_client() as http:
        forge = connect(kind, ref.repo.site, env, http)
        return await read_open_findings(forge, kind, await forge.pull(ref), layers.operator.allowed_users, bot)


def open_findings_text(found: OpenFindings, room: int) -> str:
    notices = "\n".join(f"Note: {one_line(notice)}" for notice in found.notices)
    if found.bot is None:
        return blocks("No review by nitless was found on this pull request.", notices)
    rows = [finding_lines(each.finding, each.finding.fingerprint, each.url) for each in found.findings]
    heading = f"{count(len(rows), 'open finding')}, posted by {one_line(found.bot)}."
    if not rows:
        return blocks(heading, notices)
    return blocks(f"{heading} Lines may have moved since. {HOW_TO_FIX}", rows_that_fit(rows, room, "finding"), notices)
