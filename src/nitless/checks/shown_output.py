"""A check's output as reports and models get it: short, and without the lines of withheld files."""

import asyncio
import sys
from collections.abc import Sequence

from msgspec.structs import replace

from nitless.checks.diagnostics import Diagnostic
from nitless.checks.output import ParsedOutput, as_row, paths_in
from nitless.checks.workspace import OUTPUT_BYTES
from nitless.core.ignore import withheld
from nitless.core.secrets import redact_output
from nitless.git.hidden_lines import HiddenLines
from nitless.git.masked_files import remember_all_secrets
from nitless.git.repo import Repo
from nitless.sandbox.base import OutputBuffer

_MAX_ROWS = 100
_WITHHELD = "[The output names a file that no model may see, so only its diagnostics for other files are shown.]"


def hidden_in(repo: Repo, commits: Sequence[str], ignore: Sequence[str]) -> HiddenLines:
    """What a command in a checkout of the first commit must not show. It can read the others through git."""
    remember_all_secrets(repo, commits[0])
    return HiddenLines(repo, commits, withheld(ignore))


async def shown_output(output: str, parsed: ParsedOutput, repo: Repo, commit: str, hidden: HiddenLines) -> str:
    """Tools print source lines in many layouts, so if a withheld file is named, only parsed diagnostics are kept."""
    names = await asyncio.to_thread(_withheld_names, output, parsed, repo, commit, hidden) if hidden.files else set()
    if names or (parsed.is_sarif and parsed.diagnostics):
        rows = [each for each in parsed.diagnostics if each.path not in names][:_MAX_ROWS]
        output = "\n".join([*map(as_row, rows), *([_WITHHELD] if names else [])])
    return await safe_output(output, hidden)


async def safe_output(output: str, hidden: HiddenLines) -> str:
    """The output, masked and then cut. If it were cut first, a part of a hidden line or a secret could get through."""
    output = await asyncio.to_thread(lambda: redact_output(hidden.withhold(output)))
    buffer = OutputBuffer(OUTPUT_BYTES, max_bytes=sys.maxsize)
    await buffer.add(output.encode(errors="replace"))
    return buffer.text


def safe_diagnostics(diagnostics: Sequence[Diagnostic], hidden: HiddenLines) -> list[Diagnostic]:
    messages = hidden.withhold_each([each.message for each in diagnostics])
    return [replace(each, message=redact_output(text)) for each, text in zip(diagnostics, messages, strict=True)]


def _withheld_names(output: str, parsed: ParsedOutput, repo: Repo, commit: str, hidden: HiddenLines) -> set[str]:
    """The withheld files that the output names, from the root or from any folder that a check may run in."""
    named = paths_in(output) | {each.path for each in parsed.diagnostics}
    files, names = repo.entries(commit), set[str]()
    for path, _ in hidden.files:
        parts = path.split("/")
        endings = named.intersection("/".join(parts[start:]) for start in range(len(parts)))
        names |= {ending for ending in endings if ending == path or ending not in files}
    return names
