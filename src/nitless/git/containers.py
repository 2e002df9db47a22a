"""Recognise the binary formats that may store code: archives, databases and programs.

A signature is easy to put in front of a script, so each check also follows the format's own sizes and offsets.
"""

import hashlib
import os
import struct
import tarfile
from typing import IO, Any

_MAX_ZIP_END_BYTES = 22 + 2**16  # The last record, with the longest comment.
_MAX_MEMBERS = 200_000


class _File:
    """Reads at an offset."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)

    def read(self, at: int, length: int) -> bytes:
        if not 0 <= at <= self.size:
            return b""
        self._file.seek(at)
        return self._file.read(length)

    def has(self, at: int, *texts: bytes) -> bool:
        return any(self.read(at, len(text)) == text for text in texts)

    def fields(self, at: int, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(at, struct.calcsize(layout)))


def is_archive(content: IO[bytes]) -> bool:
    """Whether all of it is one archive or database, with nothing before or after."""
    file = _File(content)
    checks = (_is_zip, _is_tar, _is_ar, _is_zstd, _is_lz4, _is_git_pack, _is_iso, _is_sqlite, _is_parquet)
    try:
        return any(check(file) for check in checks)
    except (struct.error, ValueError, tarfile.TarError):
        return False


def is_program(content: IO[bytes]) -> bool:
    """Data may follow a native program, as it does in an installer."""
    file = _File(content)
    try:
        return any(check(file) for check in (_is_elf, _is_pe, _is_mach_o, _is_universal, _is_class, _is_wasm))
    except struct.error:
        return False


def _is_zip(file: _File) -> bool:
    start = max(file.size - _MAX_ZIP_END_BYTES, 0)
    if not file.has(0, b"PK\3\4") or (found := file.read(start, _MAX_ZIP_END_BYTES).rfind(b"PK\5\6")) < 0:
        return False
    end = start + found
    length, directory, comment = file.fields(end + 12, "<IIH")
    if end + 22 + comment != file.size:
        return False
    if file.has(end - 20, b"PK\6\7"):  # Zip64
        (end,) = file.fields(end - 12, "<Q")
        length, directory = file.fields(end + 40, "<QQ")
    return directory + length == end and file.has(directory, b"PK\1\2")


def _is_tar(file: _File) -> bool:
    if not file.has(257, b"ustar"):
        return False
    at = 0
    for _ in range(_MAX_MEMBERS):
        if not (header := file.read(at, 512)).strip(b"\0"):
            return not any(file.read(rest, 2**20).strip(b"\0") for rest in range(at, file.size, 2**20))
        size = tarfile.TarInfo.frombuf(header, "utf-8", "replace").size
        at += 512 + size + -size % 512
        if size < 0 or at > file.size:
            break
    return False


def _is_ar(file: _File) -> bool:
    if not file.has(0, b"!<arch>\n"):
        return False
    at = 8
    for _ in range(_MAX_MEMBERS):
        if not file.has(at + 58, b"`\n") or (size := int(file.read(at + 48, 10))) < 0:
            break
        at += 60 + size + size % 2
    return at == file.size


def _is_zstd(file: _File) -> bool:
    """Unlike gzip and xz, this format and LZ4 often store text as it is."""
    at, is_last = 0, True
    for _ in range(_MAX_MEMBERS):
        if is_last:
            if not file.has(at, b"\x28\xb5\x2f\xfd"):
                return 0 < at == file.size
            (flags,) = file.fields(at + 4, "B")
            is_one_segment = flags >> 5 & 1
            at += 6 - is_one_segment + (0, 1, 2, 4)[flags & 3] + (is_one_segment, 2, 4, 8)[flags >> 6]
        block = int.from_bytes(file.fields(at, "3s")[0], "little")
        is_last, is_one_byte = bool(block & 1), block >> 1 & 3 == 1
        at += 3 + (1 if is_one_byte else block >> 3) + (4 if is_last and flags & 4 else 0)
    return False


def _is_lz4(file: _File) -> bool:
    if not file.has(0, b"\x04\x22\x4d\x18"):
        return False
    (flags,) = file.fields(4, "B")
    at = 7 + (8 if flags & 8 else 0) + (4 if flags & 1 else 0)
    for _ in range(_MAX_MEMBERS):
        if not (block := file.fields(at, "<I")[0]):
            return at + (8 if flags & 4 else 4) == file.size
        at += block % 2**31 + (8 if flags & 16 else 4)
    return False


def _is_git_pack(file: _File) -> bool:
    if not file.has(0, b"PACK\0\0\0\2"):
        return False
    digest, end = hashlib.sha1(usedforsecurity=False), file.size - 20
    for at in range(0, end, 2**20):
        digest.update(file.read(at, min(2**20, end - at)))
    return file.has(end, digest.digest())


def _is_iso(file: _File) -> bool:
    """Padding or another partition may follow the volume."""
    if not file.has(2**15, b"\1CD001\1"):
        return False
    return bool(0 < file.fields(2**15 + 80, "<I")[0] * 2048 <= file.size and file.size % 512 == 0)


def _is_sqlite(file: _File) -> bool:
    if not file.has(0, b"SQLite format 3\0"):
        return False
    page_size, pages = file.fields(16, ">H10xI")
    return bool((2**16 if page_size == 1 else page_size) * pages == file.size)


def _is_parquet(file: _File) -> bool:
    if not (file.has(0, b"PAR1") and file.has(file.size - 4, b"PAR1")):
        return False
    return file.has(file.size - 8 - file.fields(file.size - 8, "<I")[0], b"\x15")  # The footer opens with its version.


def _is_elf(file: _File) -> bool:
    if not file.has(0, b"\x7fELF") or not file.has(4, b"\1\1\1", b"\1\2\1", b"\2\1\1", b"\2\2\1"):
        return False
    order = "<" if file.has(5, b"\1") else ">"
    layout = order + ("20xI4xII4xH10x" if file.has(4, b"\1") else "20xI8xQQ4xH10x")
    version, segments, sections, header = file.fields(0, layout)
    return bool(version == 1 and header == struct.calcsize(layout) and header <= max(segments, sections) < file.size)


def _is_pe(file: _File) -> bool:
    if not (file.has(0, b"MZ") and file.has(header := file.fields(60, "<I")[0], b"PE\0\0")):
        return False
    return file.has(header + 24, b"\x0b\1", b"\x0b\2")


def _is_mach_o(file: _File, at: int = 0) -> bool:
    if not file.has(at, b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe"):
        return False
    commands, length = file.fields(at + 16, "<II")
    return bool(0 < commands * 8 <= length < file.size - at)


def _is_universal(file: _File) -> bool:
    """Several Mach-O programs or libraries in one file."""
    if not file.has(0, b"\xca\xfe\xba\xbe\0\0\0"):
        return False
    (first,) = file.fields(16, ">I")
    return _is_mach_o(file, first) or file.has(first, b"!<arch>\n")


def _is_class(file: _File) -> bool:
    if not file.has(0, b"\xca\xfe\xba\xbe"):
        return False
    version, constants, first_tag = file.fields(6, ">HHB")
    return bool(45 <= version < 256 and constants * 3 < file.size and 1 <= first_tag <= 20)


def _is_wasm(file: _File) -> bool:
    if not file.has(0, b"\0asm\1\0\0\0", b"\0asm\x0d\0\1\0"):  # A module or a component.
        return False
    at = 8
    for _ in range(_MAX_MEMBERS):
        if at >= file.size:
            break
        size, digits = 0, file.read(at + 1, 5)  # After a section's id comes its size, in LEB128.
        at += 1
        for index, digit in enumerate(digits):
            size, at = size | (digit & 127) << 7 * index, at + 1
            if digit < 128:
                break
        at += size
    return at == file.size
