"""Search binary content for text that a shell, PHP or a browser would run."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from itertools import chain

import hyperscan

# These run whatever bytes surround them. Each is long enough that compressed data seldom holds it by chance.
_SCRIPT = (
    rb"<\?php\s",
    rb"<\?=\s*[$`][\w\[$](?:[\s -~]{5}|[ -~]{0,3}`;)",
    rb"<script[\s>]",
    rb"[ -~]{6}\| ?(?:ba)?sh\s*\n",
    rb"[\n;][ \t]*(?:(?:ba|z)?sh|curl|wget|eval|exec|sudo|chmod|rm|python3?|perl|node) [ -~]{6}",
    rb"""[\n;][ \t]*[a-z_][\w.]{2,80}\((?:\)|["'][ -~]{3,200}\))[;\r\n]""",
)
_COMMAND_LINE = rb"\n[ \t]*(?:[a-z]{3}[\w./-]*[ (=][ -~]{2}|[a-z]{6}|\./[a-z]{2}|/[a-z]{3}/)[ -~]{0,500}[\n;#]"

_scanning = threading.Lock()  # A database has one scratch space. Held a chunk at a time: a file may be gigabytes.


def holds_a_script(chunks: Iterable[bytes], *, or_any_command: bool = False) -> bool:
    """A match may span chunks. With `or_any_command`, any line that looks like a command counts too."""
    matches: list[int] = []

    def note(index: int, _start: int, _end: int, _flags: int, _context: object) -> None:
        matches.append(index)

    stack = ExitStack()
    stream = stack.enter_context(_database(or_any_command).stream(match_event_handler=note))
    try:
        for chunk in chain([b"\n"], chunks):
            with _scanning:
                stream.scan(chunk.replace(b"\0", b""))  # A shell ignores NUL bytes.
            if matches:
                break
    finally:
        with _scanning:  # Closing a stream scans too.
            stack.close()
    return bool(matches)


@cache
def _database(or_any_command: bool) -> hyperscan.Database:
    patterns = [*_SCRIPT, _COMMAND_LINE] if or_any_command else list(_SCRIPT)
    database = hyperscan.Database(mode=hyperscan.HS_MODE_STREAM)
    database.compile(patterns, ids=list(range(len(patterns))), flags=hyperscan.HS_FLAG_SINGLEMATCH)
    return database
