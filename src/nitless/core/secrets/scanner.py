"""Find secrets by their content, with the rules of Betterleaks. It runs in this process and uses no network."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from msgspec import Struct

from nitless.core.secrets.known import MASK

PRIVATE_KEY = "private-key"

_UNREADABLE = re.compile("[\0\ud800-\udfff]")  # The library takes UTF-8, and stops at a NUL.
_ALLOW_COMMENT = re.compile(r"(?<=leaks):(?=allow)")  # It silences a finding, but must not lift a mask.
# Many rules want a quote or a blank after a token, which prose, links and calls do not give.
_PUNCTUATION = re.compile(r"[,()<>&\]}*|]|\.(?=\s|$)")
# The library reports an AWS key id only beside its secret key, and a header only in a `curl` command.
_MORE_RULES = {
    "aws-access-token": re.compile(r"(A[KS]IA[A-Z0-9]{16})(?<!EXAMPLE)(?<![A-Za-z0-9].{20})\b"),
    "generic-authorization": re.compile(r"(?:Bearer|Basic) (?=[\w.~+/-]{0,40}\d)([\w.~+/-]{20,}=*)"),
}
_EXPRESSION = re.compile(r"[$@&*]?[A-Za-z_.]+|[\w.$]*(?i:pass|pwd)[A-Za-z_]*\d?|[$@&*]?[\w.:>-]+[(\[].*")
_WORD_IN_YAML = re.compile(r"(?!pass|str|bytes|bool)[A-Z]?[a-z]+\r?$", re.MULTILINE)
_KEY_BLOCK = re.compile(r"-----BEGIN[A-Z0-9 ]{0,30} PRIVATE KEY(?:(?!-----(?:END|BEGIN)).){0,20000}", re.DOTALL)
_KEY_TEXT = re.compile(r"(?<!\\)[A-Za-z0-9+/]{32,}=*")
# A line of a key without its header, as a hunk or a search shows it: after a number, a sign or a path.
_KEY_LINE = re.compile(
    r"(?m)^(?:\S{0,300}:\d+[:-]|(?:old )?[ \t]*+\d*+[+:|-]?)[ \t\"']*+([A-Za-z0-9+/]{60,76}=*)\W{0,4}$"
)
_KEY_END = re.compile(r"(?:\\n|[\s\"'])([A-Za-z0-9+/]{4,}=*)(?:\\[rn]|old |[\s\d\"',+|-]){1,40}\Z")
_KEY_FOOTER = re.compile(r"-----END[A-Z0-9 ]{0,30} PRIVATE KEY")


class Secret(Struct, frozen=True):
    """Where a secret is in a text. `is_sure` is false for a guess from the words around it."""

    rule: str
    start: int
    end: int
    is_sure: bool


def scan(text: str) -> list[Secret]:
    """In order of place. Two secrets may overlap."""
    readable = _ALLOW_COMMENT.sub(" ", _UNREADABLE.sub(" ", text))
    found = {*_by_library(readable), *_private_keys(text)}
    if (spaced := _PUNCTUATION.sub(" ", readable)) != readable:
        found.update(secret for secret in _by_library(spaced) if secret.is_sure)
    for rule, pattern in _MORE_RULES.items():
        found.update(Secret(rule, *match.span(1), not is_generic(rule)) for match in pattern.finditer(text))
    real = (secret for secret in found if not _is_mask(text, secret) and not _is_code(text, secret))
    return sorted(real, key=lambda secret: (secret.start, -secret.end, secret.rule))


def is_generic(rule: str) -> bool:
    return rule.startswith(("generic-", "curl-"))


def _is_mask(text: str, secret: Secret) -> bool:
    return text.startswith(MASK, secret.start) or text.startswith(MASK, max(secret.start - 1, 0))


def _is_code(text: str, secret: Secret) -> bool:
    """`password = new_password` names a variable, and a reviewer must see which. In YAML, a word is a value."""
    before, value = text[max(secret.start - 4, 0) : secret.start], text[secret.start : secret.end]
    if before.endswith(": ") and _WORD_IN_YAML.match(text, secret.start):
        return False
    is_bare = re.search(r"(?:[ \t]|[^A-Z]=)\Z", before) and not before.endswith("-u ")
    return bool(
        is_generic(secret.rule) and is_bare and _EXPRESSION.fullmatch(value.rstrip(",;)")) and not _is_random(value)
    )


def _by_library(text: str) -> Iterator[Secret]:
    import betterleaks  # Loads a native library, which commands such as `--help` do not need.

    findings = [finding.raw for finding in betterleaks.scan_string(text) if finding.rule_id != PRIVATE_KEY]
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))] if findings else []
    for finding in findings:
        rule = finding["rule_id"]
        is_sure = finding["confidence"] != "low" and not is_generic(rule)
        parts = (part for group in finding.get("component_sets") or () for part in group["components"])
        for part in (finding, *(part for part in parts if re.search("secret|key|token|password", part["rule_id"]))):
            yield from (Secret(rule, start, end, is_sure) for start, end in _places(part, text, starts))


def _places(finding: dict[str, Any], text: str, line_starts: list[int]) -> Iterator[tuple[int, int]]:
    """Columns count bytes, so the match is looked for on its lines. Its value comes last: `password = "password"`."""
    whole, value, where = finding["match"]["full"], finding["match"]["value"], finding["location"]
    first, last = line_starts[where["start_line"] - 1], line_starts[min(where["end_line"], len(line_starts) - 1)]
    offset = whole.rfind(value)
    if value and offset >= 0:
        for match in re.finditer(re.escape(whole), text[first:last]):
            yield first + match.start() + offset, first + match.start() + offset + len(value)


def _private_keys(text: str) -> Iterator[Secret]:
    """Only the key's own characters count, so that code between a header and a footer is not hidden."""
    for block in _KEY_BLOCK.finditer(text):
        for run in _KEY_TEXT.finditer(text, *block.span()):
            if _is_random(run[0]):
                yield Secret(PRIVATE_KEY, *run.span(), is_sure=run.start() - block.start() < 200)
    for line in _KEY_LINE.finditer(text):
        if _is_random(line[1]):
            yield Secret(PRIVATE_KEY, *line.span(1), is_sure=False)
    for footer in _KEY_FOOTER.finditer(text):
        before = max(footer.start() - 300, 0), footer.start()
        if _KEY_TEXT.search(text, *before) and (last := _KEY_END.search(text, *before)):
            yield Secret(PRIVATE_KEY, *last.span(1), is_sure=False)


def _is_random(run: str) -> bool:
    """Base64, as opposed to a checksum in hex, a path or a long name."""
    capitals = sum(map(str.isupper, run))
    return len(run) / 5 < capitals < len(run) and not re.fullmatch(r"[\dA-F]+|(?:[A-Z][a-z]+)+", run)
