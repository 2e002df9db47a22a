"""A check's output as reports and models get it: short, and without the lines of withheld files."""

import asyncio
import sys
from collections.abc import Sequence

from nitless.checks.output import ParsedOutput, as_row, paths_in
from nitless.checks.workspace import OUTPUT_BYTES
from nitless.core.ignore import withheld
from nitless.git.repo import Repo
from nitless.sandbox.base import OutputBuffer

_MAX_ROWS = 100
_WITHHELD = "[The output names a file that no model may see, so only its diagnostics for other files are shown.]"


async def shown_output(output: str, parsed: ParsedOutput, repo: Repo, commit: str, ignore: Sequence[str]) -> str:
    """Tools print source lines in many layouts, so if a withheld file is named, only parsed diagnostics are kept."""
    hidden = await asyncio.to_thread(_withheld_names, output, parsed, repo, commit, ignore)
    if hidden or (parsed.is_sarif and parsed.diagnostics):
        rows = [each for each in parsed.diagnostics if each.path not in hidden][:_MAX_ROWS]
        output = "\n".join([*map(as_row, rows), *([_WITHHELD] if hidden else [])])
    buffer = OutputBuffer(OUTPUT_BYTES, max_bytes=sys.maxsize)
    await buffer.add(output.encode(errors="replace"))
    return buffer.text


def _withheld_names(output: str, parsed: ParsedOutput, repo: Repo, commit: str, ignore: Sequence[str]) -> set[str]:
    """The withheld files that the output names, from the root or from any folder that a check may run in."""
    named = paths_in(output) | {each.path for each in parsed.diagnostics}
    files, is_withheld = repo.entries(commit), withheld(ignore)
    hidden = set()
    for path in files:
        parts = path.split("/")
        endings = named.intersection("/".join(parts[start:]) for start in range(len(parts)))
        if endings and is_withheld(path):
            hidden |= {ending for ending in endings if ending == path or ending not in files}
    return hidden
