"""Read the diagnostics in a check's output. The output is untrusted, and may be in no known format."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from nitless.checks.diagnostics import Diagnostic
from nitless.core.secrets import redact
from nitless.core.text import clip, printable, squeeze
from nitless.sandbox.base import REPO

MAX_DIAGNOSTICS = 10_000
_MAX_MESSAGE_CHARS = 500
_MAX_ROW_CHARS = 4000
_MAX_JSON_STARTS = 20

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PLAIN = re.compile(r"\s*+(?P<path>[^\s:][^:]*+):(?P<line>\d{1,9})(?::\d+)?:\s*(?P<message>[^\s\d].*)")
_BRACKETS = re.compile(r"\s*+(?P<path>[^\s(][^(]*+)\((?P<line>\d{1,9}),\d+\): (?P<message>\S.*)")  # tsc
_ARROW = re.compile(r"\s*+--> (?P<path>[^:]++):(?P<line>\d{1,9}):\d+")  # ruff and rustc, below the message
_NOT_A_PROBLEM = re.compile(r"note:|in \S+$")  # A compiler's remark, or a frame of a traceback.
_PATH_LIKE = re.compile(r"[\w./@+-]+")
_QUOTED = re.compile(r'"([^"\n]{1,300})"')


class _Text(Struct):
    text: str = ""


class _Artifact(Struct):
    uri: str = ""


class _Region(Struct, rename="camel"):
    start_line: int = 1


class _Place(Struct, rename="camel"):
    artifact_location: _Artifact | None = None
    region: _Region | None = None


class _Location(Struct, rename="camel"):
    physical_location: _Place | None = None


class _Result(Struct, rename="camel"):
    message: _Text
    rule_id: str | None = None
    kind: str = "fail"
    locations: tuple[_Location, ...] = ()
    suppressions: tuple[object, ...] | None = None


class _Run(Struct):
    results: tuple[_Result, ...] | None = None


class _Sarif(Struct):
    runs: tuple[_Run, ...]


class ParsedOutput(Struct, frozen=True):
    """The diagnostics of one run. Their paths are as the tool gave them, less the sandbox's folder."""

    diagnostics: tuple[Diagnostic, ...] = ()
    is_sarif: bool = False


def parse_output(output: str) -> ParsedOutput:
    output = _COLOUR.sub("", output)
    logs = list(_sarif_logs(output))
    found = (each for log in logs for each in _in_sarif(log)) if logs else _in_text(output)
    return ParsedOutput(tuple(dict.fromkeys(islice(found, MAX_DIAGNOSTICS))), is_sarif=bool(logs))


def paths_in(output: str) -> set[str]:
    """Every word of the output that may name a file of the repository."""
    output = unquote(_COLOUR.sub("", output)).replace("file://", " ")
    words = {*_PATH_LIKE.findall(output), *_QUOTED.findall(output)}
    words |= {word[2:] for word in words if word.startswith(("a/", "b/"))}  # As in a formatter's diff.
    return {_relative(word.rstrip(".")) for word in words}


def as_row(found: Diagnostic) -> str:
    return f"{found.path}:{found.line}: {one_line(found.message)}"


def one_line(message: str) -> str:
    """Masked before it is cut, since a part of a secret would not be recognised."""
    return clip(squeeze(printable(redact(message))), _MAX_MESSAGE_CHARS)


def _sarif_logs(output: str) -> Iterator[_Sarif]:
    """Other lines may stand around a log, since stderr is mixed in."""
    for start in islice(re.finditer(r"(?m)^\{", output), _MAX_JSON_STARTS):
        with suppress(ValueError, RecursionError, msgspec.ValidationError):
            yield msgspec.convert(json.JSONDecoder().raw_decode(output, start.start())[0], _Sarif)


def _in_sarif(log: _Sarif) -> Iterator[Diagnostic]:
    for result in (result for run in log.runs for result in run.results or ()):
        place = result.locations[0].physical_location if result.locations else None
        if place and place.artifact_location and result.kind == "fail" and not result.suppressions:
            path = unquote(place.artifact_location.uri.removeprefix("file://"))
            message = f"{result.rule_id or ''} {result.message.text}"[:_MAX_ROW_CHARS]
            yield Diagnostic(
                _relative(path), place.region.start_line if place.region else 1, printable(message.strip())
            )


def _in_text(output: str) -> Iterator[Diagnostic]:
    above = ""
    for row in (row[:_MAX_ROW_CHARS].rstrip() for row in output.split("\n")):
        if match := _ARROW.fullmatch(row) or _BRACKETS.fullmatch(row) or _PLAIN.fullmatch(row):
            message = match.groupdict().get("message", above).replace(" [*] ", " ")  # Ruff's mark for "has a fix".
            if message and not _NOT_A_PROBLEM.match(message):
                yield Diagnostic(_relative(match["path"]), int(match["line"]), message)
        above = row.strip()


def _relative(path: str) -> str:
    return posixpath.normpath(printable(path)).removeprefix(f"{REPO}/")
