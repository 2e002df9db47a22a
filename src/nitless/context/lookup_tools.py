"""Read-only tools with which a model looks at the code of one commit."""

import posixpath
import re
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from nitless.analysis.syntax.line_patterns import is_comment, is_import, looks_like_definition
from nitless.analysis.syntax.outline import definitions
from nitless.config.settings import Settings
from nitless.core.change import FileDiff
from nitless.core.ignore import withheld
from nitless.core.notebooks import is_notebook, readable_lines
from nitless.core.secrets import MASK, is_secret_file, redact
from nitless.core.text import clip, count, decode
from nitless.git.blob_files import SearchFailed
from nitless.git.file_kinds import is_source_name
from nitless.git.repo import Repo
from nitless.git.search import CommitFiles, Hit, files_near
from nitless.llm.messages import Tool, ToolCall

MAX_RESULT_CHARS = 16_000
_SEARCH_SECONDS = 2
_MAX_LINES = 400
_MAX_WIDTH = 300
_MAX_HITS = 40
_MAX_HITS_COUNTED = 1000
_FEW_HITS = 6  # Up to this many hits are shown with the lines around them, which saves the model another look-up.
_AROUND_HIT = 4
_MAX_FILES_PARSED = 40
_MAX_DEFINITIONS = 5
_MAX_DEFINITION_LINES = 120
_MAX_ENTRIES = 200
_UNREADABLE = "That is not a text file that you may read. Paths start at the repository's root."

SearchMode = Literal["text", "word", "regex"]
SearchText = Annotated[str, Meta(min_length=2, max_length=200)]


class _Read(Struct):
    path: str
    start_line: int | None = None
    end_line: int | None = None


class _Search(Struct):
    text: SearchText
    folder: str | None = None
    regex: bool | None = None


class _Name(Struct):
    name: SearchText


class _Folder(Struct):
    folder: str = "."


def _tool(name: str, description: str, required: str, /, **optional: str) -> Tool:
    properties = {key: {"type": kind} for key, kind in ({required: "string"} | optional).items()}
    return Tool(name, description, {"type": "object", "properties": properties, "required": [required]})


_RANGE = {"start_line": "integer", "end_line": "integer"}
TOOLS = (
    _tool("read_file", "Read lines of a file at the head commit.", "path", **_RANGE),
    _tool(
        "search",
        "Find the lines that hold this exact text, or with `regex` that match this Perl pattern. "
        "`folder` may also name one file.",
        "text",
        folder="string",
        regex="boolean",
    ),
    _tool("find_definition", "Show the code of a function, type or constant, such as `Cart.total`.", "name"),
    _tool("find_uses", "List the lines that use a name.", "name"),
    _tool("list_folder", "List a folder's files and subfolders. The root is `.`.", "folder"),
)
REVIEW_TOOLS = (*TOOLS, _tool("read_old_file", "Read lines of a file as it was before the change.", "path", **_RANGE))


class LookupTools:
    """Runs tool calls against one commit. `changed` are the files of the change under review, if there is one."""

    def __init__(self, repo: Repo, commit: str, settings: Settings, changed: Sequence[FileDiff] = ()) -> None:
        self._repo, self._commit, self._settings = repo, commit, settings
        self._changed = {path: file for file in changed for path in (file.old_path, file.path)}
        self._is_withheld = withheld(settings.ignore, self._changed)
        self._masked: dict[str, list[str]] = {}
        self._shown: set[str] = set()
        self._lock = threading.Lock()

    def run(self, call: ToolCall, seen: set[str] | None = None) -> str:
        """The paths that the result shows are added to `seen`."""
        with self._lock:
            self._shown = set() if seen is None else seen
            try:
                return clip(self._run(call), MAX_RESULT_CHARS)
            except (msgspec.MsgspecError, RecursionError) as error:
                return f"Bad arguments: {error}"
            except SearchFailed as error:
                return f"The search failed: {clip(str(error), _MAX_WIDTH)}. Try a simpler one."

    def close(self) -> None:
        """Lets go of the unpacked files, which are deleted once no other step of the review holds them."""
        vars(self).pop("_files", None)

    def _run(self, call: ToolCall) -> str:
        match call.name:
            case "read_file":
                return self._read(_arguments(call, _Read))
            case "read_old_file":
                return self._read_old(_arguments(call, _Read))
            case "search":
                search = _arguments(call, _Search)
                return self._search(search.text, "regex" if search.regex else "text", _prefix(search.folder))
            case "find_definition":
                return self._definition(*_owner_and_name(_arguments(call, _Name).name))
            case "find_uses":
                return self._search(_owner_and_name(_arguments(call, _Name).name)[1], "word")
            case "list_folder":
                return self._list(_prefix(_arguments(call, _Folder).folder))
        return f"There is no such tool. Use one of: {', '.join(tool.name for tool in TOOLS)}."

    @cached_property
    def _files(self) -> CommitFiles:
        return files_near(self._repo, self._commit, self._settings, self._changed.values())

    def _read(self, request: _Read) -> str:
        path = posixpath.normpath(request.path)
        if path not in self._masked:
            text = None if self._is_withheld(path) else self._repo.read(self._commit, [path]).get(path)
            if text is None or "\0" in text:
                return _UNREADABLE
            self._masked[path] = _masked_lines(path, text)
        return self._rows(path, self._masked[path], request.start_line, request.end_line)

    def _read_old(self, request: _Read) -> str:
        """Reads a file as it was before the change.

        Only for reviewed files: an ignored one may have had another name.
        """
        file = self._changed.get(posixpath.normpath(request.path))
        if file is None:
            return self._read(request)
        if file.old_blob is None:
            return "The change adds this file."
        paths = (file.old_path, file.path)
        data = None if any(map(self._is_withheld, paths)) else self._repo.blobs([file.old_blob]).get(file.old_blob)
        if data is None or b"\0" in data:
            return _UNREADABLE
        lines = _masked_lines(next(filter(is_secret_file, paths), file.old_path), decode(data))
        return f"Before the change: {self._rows(file.path, lines, request.start_line, request.end_line)}"

    def _list(self, prefix: str) -> str:
        inside = (path.removeprefix(prefix) for path in self._files.paths if path.startswith(prefix))
        sizes = Counter("".join(path.partition("/")[:2]) for path in inside)
        rows = [f"{name} ({count(size, 'file')})" if name[-1] == "/" else name for name, size in sorted(sizes.items())]
        if len(rows) > _MAX_ENTRIES:
            rows[_MAX_ENTRIES:] = [f"{len(rows) - _MAX_ENTRIES:,} more are left out."]
        return "\n".join(rows) or "There is no such folder."

    def _definition(self, owner: str, name: str) -> str:
        hits, _ = self._find(name, "word", "")
        code = [hit for hit in hits if not (is_comment(hit.text) or is_import(hit.text))]
        likely = [hit for hit in code if looks_like_definition(hit.text, name)]
        for candidates in (likely, code):  # Parsing is slow, so the likely files are tried alone first.
            paths = list(dict.fromkeys(hit.path for hit in candidates))[:_MAX_FILES_PARSED]
            texts = self._files.read(paths)
            found = [(path, each) for path in texts for each in definitions(path, texts[path]) if each.name == name]
            if found := [(path, each) for path, each in found if owner and each.owner == owner] or found:
                self._load(path for path, _ in found[:_MAX_DEFINITIONS])
                shown = [
                    self._rows(path, self._masked[path], each.start, min(each.end, each.start + _MAX_DEFINITION_LINES))
                    for path, each in found[:_MAX_DEFINITIONS]
                ]
                others = ", ".join(f"{path}:{each.line}" for path, each in found[_MAX_DEFINITIONS:_MAX_HITS])
                return "\n\n".join([*shown, f"Also defined at {others}."] if others else shown)
        return f"No definition was found. The name appears here:\n{self._search(name, 'word')}"

    def _find(self, pattern: str, mode: SearchMode, prefix: str) -> tuple[list[Hit], int]:
        """The first hits in the folder or file `prefix`, and how many of its files were not searched."""
        if "\n" in pattern or "\0" in pattern:
            raise SearchFailed("a search matches within one line")

        def only(path: str) -> bool:
            return f"{path}/".startswith(prefix)

        limit, seconds = _MAX_HITS_COUNTED, _SEARCH_SECONDS
        if mode == "regex":
            found = self._files.grep_pattern(pattern, only=only, max_hits=limit, seconds=seconds)
        else:
            found = self._files.grep(
                [pattern], whole_words=mode == "word", only=only, max_hits=limit, seconds=seconds, nearest_only=True
            )
        return [Hit(hit.path, hit.line, hit.text.removesuffix("\r")) for hit in found.hits[pattern]], found.unsearched

    def _search(self, pattern: str, mode: SearchMode, prefix: str = "") -> str:
        hits, unsearched = self._find(pattern, mode, prefix)
        hits = self._without_secret_matches(hits, pattern, mode)
        if len(hits) > _MAX_HITS:  # Translations and data must not crowd out the code.
            hits.sort(key=lambda hit: not is_source_name(hit.path))
        shown, rest = hits[:_MAX_HITS], hits[_MAX_HITS:]
        self._load(hit.path for hit in shown)
        shown = [hit for hit in shown if self._is_visible(hit, pattern, mode)]
        self._shown.update(hit.path for hit in shown)
        rows = self._listing(shown, _AROUND_HIT if len(hits) <= _FEW_HITS else 0) or ["Nothing was found."]
        if rest:
            files = Counter(hit.path for hit in rest)
            where = ", ".join(f"{path} ({number})" for path, number in files.most_common(10))
            rows.append(f"At least {len(rest)} more lines are left out, most of them in {where}.")
        if unsearched:
            rows.append(f"The farthest {count(unsearched, 'file')} were not searched. Name a folder.")
        return "\n".join(rows)

    def _without_secret_matches(self, hits: Sequence[Hit], pattern: str, mode: SearchMode) -> list[Hit]:
        """Drops the hits inside a masked value. Even counting them would tell whether a guess at a secret was right."""
        masked = redact("\n".join(hit.text for hit in hits)).split("\n")
        suspect = {hit for hit, text in zip(hits, masked, strict=False) if text != hit.text}
        self._load(hit.path for hit in suspect)
        return [hit for hit in hits if hit not in suspect or self._is_visible(hit, pattern, mode)]

    def _is_visible(self, hit: Hit, pattern: str, mode: SearchMode) -> bool:
        """A match inside a masked value is not listed, or a series of searches could spell the value out."""
        line = self._masked[hit.path][hit.line - 1] if hit.line <= len(self._masked[hit.path]) else ""
        if is_notebook(hit.path) and mode == "regex":  # The hit is the cell's line as JSON.
            return bool(line) and MASK not in line
        return line.startswith(hit.text.rstrip("\ufffd")) if mode == "regex" else pattern in line

    def _listing(self, hits: Sequence[Hit], around: int) -> list[str]:
        rows = []
        for path in dict.fromkeys(hit.path for hit in hits):
            lines, matched = self._masked[path], {hit.line for hit in hits if hit.path == path}
            near = {number + step for number in matched for step in range(-around, around + 1)}
            if min(matched) > 1 and around:  # The lines before the first match must not seem to be another file's.
                rows.append(f"In {path}:")
            for number in sorted(number for number in near if 0 < number <= len(lines)):
                text = clip((lines[number - 1] if around else lines[number - 1].lstrip()).rstrip(), _MAX_WIDTH)
                if number in matched:
                    rows.append(f"{path}:{number}: {text}")
                elif text:
                    rows.append(f"{number} {text}")
            rows += [""] if around and path != hits[-1].path else []
        return rows

    def _load(self, paths: Iterable[str]) -> None:
        texts = self._files.read({path for path in paths if path not in self._masked})
        self._masked |= {path: _masked_lines(path, text) for path, text in texts.items()}

    def _rows(self, path: str, lines: Sequence[str], first: int | None, last: int | None) -> str:
        self._shown.add(path)
        first = max(first or 1, 1)
        wanted = lines[first - 1 : last or len(lines)]
        shown = enumerate(wanted[:_MAX_LINES], first)
        rows = [f"{number} {clip(line, _MAX_WIDTH)}" for number, line in shown if line.strip()]
        if len(wanted) > _MAX_LINES:
            rows.append(f"The rest is left out. Ask again from line {first + _MAX_LINES}.")
        return "\n".join([f"{path} ({len(lines)} lines)", *rows])


def _masked_lines(path: str, text: str) -> list[str]:
    """The whole file is masked, since one line from the middle of a key does not look like a secret."""
    return readable_lines(path, text, masked=True)


def _arguments(call: ToolCall, kind: type[Any]) -> Any:
    return msgspec.json.decode(call.arguments, type=kind, strict=False)


def _prefix(folder: str | None) -> str:
    folder = posixpath.normpath(folder or ".").strip("/")
    return "" if folder in ("", ".") else f"{folder}/"


def _owner_and_name(qualified: str) -> tuple[str, str]:
    owner, name = ["", *re.split(r"\.|::", qualified.removesuffix("()"))][-2:]
    return owner, name or qualified
