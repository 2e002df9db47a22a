"""Take ignored and secret files out of the answers of a forge's API.

A file, or its part of a diff, passes only if the answer names its path and that path is not hidden. CI logs and
comments name no path, so there the lines of hidden files are looked for.
"""

import base64
import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import AsyncIterator, Callable, Sequence
from functools import cached_property, partial
from typing import Any

from nitless.broker.exchange import RequestRefused
from nitless.core.secrets import redact_data, redact_file
from nitless.core.text import decode
from nitless.git.hidden_lines import WITHHELD, HiddenLines
from nitless.git.patch import split_patch
from nitless.git.repo import Repo

USE_GIT = "Run `git fetch origin REF`, and read the code with git."
_MAX_BYTES, _MAX_UNZIPPED_BYTES = 8 * 2**20, 32 * 2**20
_SHORTEST_FIELD = 8  # A shorter one is a state or a name.
_DIFF_FIELDS = ("diff", "diff_hunk", "patch")
_PATH_FIELDS = ("path", "filename", "previous_filename", "old_path", "new_path")
_ZIP = b"PK\3\4"
_SECTION_START = re.compile(rb"^(?=diff --|From [0-9a-f]{40,64} )", re.MULTILINE)  # Of a file, or of the next commit.


class HiddenFiles:
    """Which files of a repository no model may see. `repo` is the host's copy, and `fetch` adds a commit to it."""

    def __init__(
        self, repo: Repo, tips: Sequence[str], matches: Callable[[str], bool], fetch: Callable[[str], bool]
    ) -> None:
        self.repo, self.matches, self._tips, self._fetch = repo, matches, tips, fetch

    @cached_property
    def lines(self) -> HiddenLines:
        return HiddenLines(self.repo, self._tips, self.matches)

    def lines_with(self, commit: str) -> HiddenLines:
        if not self._fetch(commit):
            raise RequestRefused("The commit of that log cannot be fetched, so its hidden files are not known.")
        return HiddenLines(self.repo, [*self._tips, commit], self.matches)


async def read_end(chunks: AsyncIterator[bytes], *, is_log: bool) -> bytes:
    """The response's body. A long log is cut to its last whole lines, and any other long response is refused."""
    content, is_cut = bytearray(), False
    async for chunk in chunks:
        content += chunk
        if len(content) > _MAX_BYTES:
            if not is_log or (content.startswith(_ZIP) and not is_cut):
                raise RequestRefused("The response is too long. Ask for a smaller page or one job's log, or use git.")
            del content[:-_MAX_BYTES]
            is_cut = True
    return bytes(content.partition(b"\n")[2] if is_cut else content)


def refuse_if_hidden(path: str, hidden: HiddenFiles, *, may_start_with_ref: bool) -> None:
    names = path.strip().strip("/").split("/")
    if any(hidden.matches("/".join(names[start:])) for start in range(len(names) if may_start_with_ref else 1)):
        raise RequestRefused("That file is hidden from models. If the work needs it, say so in your last message.")


def checked(content: bytes, hidden: HiddenFiles) -> bytes:
    """JSON or a diff, without the hidden files."""
    if b"\0" in content:
        raise RequestRefused(f"Only text can be checked for hidden files. {USE_GIT}")
    files: set[str] = set()  # Judged by their paths, though they may share lines with a hidden file.
    try:
        data = json.loads(content, object_hook=partial(_without_files, hidden.matches, files))
    except (ValueError, RecursionError):
        return b"".join(_checked_section(section, hidden) for section in _SECTION_START.split(content))
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    redact_data(data, _DIFF_FIELDS, collect)  # Collect all texts first, so that the hidden files are read only once.
    texts = [text for text in texts if len(text) >= _SHORTEST_FIELD and text not in files]
    safe = dict(zip(texts, hidden.lines.withhold_each(texts), strict=True))
    return json.dumps(
        redact_data(data, _DIFF_FIELDS, lambda text: safe.get(text, text)), separators=(",", ":")
    ).encode()


def file_in(checked_json: bytes) -> bytes:
    """The content of the file that an answer of `checked` describes."""
    try:
        fields = json.loads(checked_json)
        if not isinstance(fields, dict):  # A folder's listing.
            return checked_json
        if fields["encoding"] == "base64":
            return base64.b64decode(fields["content"])
    except (ValueError, KeyError, TypeError):
        pass
    raise RequestRefused(f"That file is hidden, a link, or too large for the API. {USE_GIT}")


def checked_log(content: bytes, hidden: HiddenFiles, commit: str | None) -> bytes:
    """A job's log, or a run's archive of them. `commit` is what it ran on."""
    lines = hidden.lines_with(commit) if commit else hidden.lines
    if not content.startswith(_ZIP):
        return lines.withhold(decode(content)).encode()
    logs, result = _unzipped(content), io.BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        for name, text in zip(logs, lines.withhold_each(list(logs.values())), strict=True):
            archive.writestr(name, text)
    return result.getvalue()


def _unzipped(content: bytes) -> dict[str, str]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) <= _MAX_UNZIPPED_BYTES:
                return {name: decode(archive.read(name)) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        pass
    raise RequestRefused("That archive is too large or cannot be read. Ask for actions/jobs/ID/logs.")


def _checked_section(section: bytes, hidden: HiddenFiles) -> bytes:
    if not section.startswith(b"diff --"):
        return hidden.lines.withhold(decode(section)).encode()
    paths = [path for file, _ in split_patch(decode(section)) for path in (file.path, file.old_path)]
    if paths and not any(map(hidden.matches, paths)):
        return section
    return section.partition(b"\n")[0] + f"\n{WITHHELD}\n".encode()


def _without_files(is_hidden: Callable[[str], bool], files: set[str], fields: dict[str, Any]) -> dict[str, Any]:
    """Adds the content that passes to `files`."""
    paths = [path for name in _PATH_FIELDS if isinstance(path := fields.get(name), str) and path]
    is_shown = bool(paths) and not any(map(is_hidden, paths))
    if fields.get("encoding") == "base64":
        fields["content"] = _masked_file(fields, paths[0]) if is_shown else None
        files.add(fields["content"] or "")
    return {name: value for name, value in fields.items() if is_shown or name not in _DIFF_FIELDS}


def _masked_file(fields: dict[str, Any], path: str) -> str | None:
    """None if the content is not that path's own: for a link, GitHub gives the content of its target.

    Secrets are masked here, since nothing would recognise them in Base64.
    """
    try:
        content, blob = base64.b64decode(fields["content"]), fields["sha"]
    except (ValueError, KeyError, TypeError):
        return None
    stored = b"blob %d\0%s" % (len(content), content)
    if blob not in (hashlib.new(name, stored).hexdigest() for name in ("sha1", "sha256")):
        return None
    text = decode(content)
    safe = redact_file(text, path)
    return base64.b64encode(content if safe == text else safe.encode()).decode()
