"""Tell from its content whether a file is text, a true binary, or something that cannot be read."""

import io
import re
from functools import partial
from typing import IO

from nitless.core.change import FileOutcome
from nitless.core.text import decode
from nitless.git.containers import is_archive, is_program
from nitless.git.file_kinds import is_binary_name, is_media_name, is_source_name
from nitless.git.scripts import holds_a_script

LFS_POINTER = b"version https://git-lfs.github.com/spec/"
IN_LFS = "its content is in Git LFS"
_BUN_LOCK_FILE = b"#!/usr/bin/env bun\nbun-lockfile-format-v0\n"
_MAX_POINTER_BYTES = 1024
_SAMPLE_CHARS = 8000
_CHUNK_BYTES = 2**20
_MAX_SVG_BYTES = 100 * 2**20
_UNREADABLE_SHARE = 0.1
_MAX_ODD_CHARS = 4  # Odd characters that any text may have.
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_BINARY_WITH_TEXT_HEADER = re.compile(rb"%PDF-|!<arch>\n|.{257}ustar", re.DOTALL)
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
    if _is_binary(path, data):
        return _binary_outcome(path, io.BytesIO(data))
    text = decode(data)
    is_svg = path.lower().endswith(".svg") and _SVG.fullmatch(text)
    if is_svg and not (_ACTIVE_SVG.search(text) or holds_a_script([data])):
        return FileOutcome(path, "skipped", "image")
    if "\0" in text and text.count("\0") + text.count("\ufffd") > max(len(text) * _UNREADABLE_SHARE, _MAX_ODD_CHARS):
        return FileOutcome(path, "failed", "it is not UTF-8, nor UTF-16 with a byte order mark")
    return None


def why_large_file_is_not_text(path: str, content: IO[bytes]) -> FileOutcome | None:
    """The test of `why_not_text`, for a file too large to show. Only an SVG file is held in memory whole."""
    content.seek(0)
    if _is_binary(path, start := content.read(_CHUNK_BYTES)):
        return _binary_outcome(path, content)
    if path.lower().endswith(".svg") and len(data := start + content.read(_MAX_SVG_BYTES)) <= _MAX_SVG_BYTES:
        return why_not_text(path, data)
    return None


def _binary_outcome(path: str, content: IO[bytes]) -> FileOutcome:
    """Without a binary format's extension, any line like a command counts as a script."""
    has_binary_name = is_binary_name(path)
    # The name of an image, a font or a video promises that there is no code inside.
    may_hold_code = not is_media_name(path) and (is_program(content) or (has_binary_name and is_archive(content)))
    content.seek(0)
    chunks = iter(partial(content.read, _CHUNK_BYTES), b"")
    if not may_hold_code and holds_a_script(chunks, or_any_command=not has_binary_name):
        return FileOutcome(path, "failed", "it is binary, but holds text that could run")
    return FileOutcome(path, "skipped", "binary")


def _is_binary(path: str, data: bytes) -> bool:
    """A NUL byte alone does not make a file binary, since code with one in a comment still runs."""
    if is_source_name(path) or data.startswith(b"#!") or (b"\0" not in data and not is_binary_name(path)):
        return False
    if _BINARY_WITH_TEXT_HEADER.match(data):
        return True
    sample = decode(data).replace("\0", "")[:_SAMPLE_CHARS]
    controls = len(_CONTROL.findall(sample))
    is_garbled = controls > _MAX_ODD_CHARS or controls + sample.count("\ufffd") > len(sample) * _UNREADABLE_SHARE
    return is_garbled or (b"\0" in data and not re.search(r"[\s(]", sample))
