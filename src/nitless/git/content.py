"""Tell from its content whether a file is text, a true binary, or something that cannot be read."""

import re

from nitless.core.change import FileOutcome
from nitless.core.text import decode
from nitless.git.file_kinds import is_binary_name, is_source_name

LFS_POINTER = b"version https://git-lfs.github.com/spec/"
IN_LFS = "its content is in Git LFS"
_BUN_LOCK_FILE = b"#!/usr/bin/env bun\nbun-lockfile-format-v0\n"
_MAX_POINTER_BYTES = 1024
_SAMPLE_CHARS = 8000
_UNREADABLE_SHARE = 0.1
_MAX_ODD_CHARS = 4  # Odd characters that any text may have.
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_BINARY_WITH_TEXT_HEADER = re.compile(rb"%PDF-|!<arch>\n|.{257}ustar", re.DOTALL)
_PROGRAM = re.compile(
    rb"\x7fELF[\x01\x02]{2}\x01|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|\0asm|MZ.{62,600}PE\0\0", re.DOTALL
)
_CONTAINER = re.compile(rb"PK\x03\x04|!<arch>\n|.{257}ustar|SQLite format 3\0|PAR1", re.DOTALL)  # These may store code.
# A shell or PHP runs such text whatever bytes surround it. Compressed data does not hold it by chance.
_SCRIPT = re.compile(
    rb"""<\?php\s | <\?=\s*[$`][\w\[$] | <script[\s>] | \|(?<=[ -~]{7})\ ?(?:ba)?sh\s*\n
      | [\n;][ \t]*(?: (?:(?:ba|z)?sh|curl|wget|eval|exec|sudo|chmod|rm|python3?|perl|node)\ [ -~]{6}
                     | [a-z_][\w.]{2,80}\((?:\)|["'][ -~]{3,200}?\))[;\r\n] )""",
    re.VERBOSE,
)
_COMMAND_LINE = re.compile(
    rb"\n[ \t]*(?:[a-z]{3}[\w./-]*[ (=][ -~]{2}|[a-z]{6}|\./[a-z]{2}|/[a-z]{3}/)[ -~]{0,500}[\n;#]"
)
_POINTER = re.compile(re.escape(LFS_POINTER) + rb"v1\s+(?:(?:oid|size|ext-[\w-]+) [\w:]+\s*)+")
_SVG = re.compile(r"\ufeff?\s*<.*(?:</svg>|/>)\s*", re.DOTALL)
_ACTIVE_SVG = re.compile(
    r"""[<:](?:script|foreignObject|iframe|embed|object|handler)\b | <\?(?!xml\s|xpacket) | <!ENTITY | javascript:
      | [\s"'/]on[a-z]{1,30}\s*= | href\s*=\s*["'](?!\#|https?:|data:image/(?:png|jpe?g|gif|webp))
      | attributeName\s*=\s*["'](?:[\w:]*href|on)""",
    re.IGNORECASE | re.VERBOSE,
)


def why_not_text(path: str, data: bytes) -> FileOutcome | None:
    """None if the content can be shown to a model."""
    if data.startswith(LFS_POINTER) and len(data) < _MAX_POINTER_BYTES:
        if is_binary_name(path) and _POINTER.fullmatch(data):
            return FileOutcome(path, "skipped", "binary")
        return FileOutcome(path, "failed", IN_LFS)
    if path.endswith("bun.lockb") and data.startswith(_BUN_LOCK_FILE):
        return FileOutcome(path, "skipped", "lock file")
    may_run = is_source_name(path) or data.startswith(b"#!")
    if not may_run and _is_binary(path, data):
        if _holds_a_script(path, data):
            return FileOutcome(path, "failed", "it is binary, but holds text that could run")
        return FileOutcome(path, "skipped", "binary")
    text = decode(data)
    is_svg = path.lower().endswith(".svg") and _SVG.fullmatch(text)
    if is_svg and not (_ACTIVE_SVG.search(text) or _SCRIPT.search(data)):
        return FileOutcome(path, "skipped", "image")
    if "\0" in text and text.count("\0") + text.count("\ufffd") > max(len(text) * _UNREADABLE_SHARE, _MAX_ODD_CHARS):
        return FileOutcome(path, "failed", "it is not UTF-8, nor UTF-16 with a byte order mark")
    return None


def _holds_a_script(path: str, data: bytes) -> bool:
    """Whether binary content holds a script. Without a binary format's extension, any line like a command counts."""
    if _PROGRAM.match(data) or (is_binary_name(path) and _CONTAINER.match(data)):
        return False
    text = b"\n" + data.replace(b"\0", b"")  # A shell ignores NUL bytes.
    return bool(_SCRIPT.search(text) or (not is_binary_name(path) and _COMMAND_LINE.search(text)))


def _is_binary(path: str, data: bytes) -> bool:
    """A NUL byte alone does not make a file binary, since code with one in a comment still runs."""
    if b"\0" not in data and not is_binary_name(path):
        return False
    if _BINARY_WITH_TEXT_HEADER.match(data):
        return True
    sample = decode(data).replace("\0", "")[:_SAMPLE_CHARS]
    controls = len(_CONTROL.findall(sample))
    is_garbled = controls > _MAX_ODD_CHARS or controls + sample.count("\ufffd") > len(sample) * _UNREADABLE_SHARE
    return is_garbled or (b"\0" in data and not re.search(r"[\s(]", sample))
