"""Read-only tools with which a model looks at the code of one commit."""

import posixpath
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from nitless.analysis.syntax.outline import definitions
from nitless.config.settings import Settings
from nitless.core.ignore import withheld
from nitless.core.secrets import redact
from nitless.core.text import clip, split_lines
from nitless.git.repo import Repo
from nitless.git.search import CommitFiles, Hit
from nitless.llm.messages import Tool, ToolCall

MAX_RESULT_CHARS = 16_000
_MAX_LINES = 400
_MAX_WIDTH = 300
_MAX_HITS = 60
_MAX_FILES_PARSED = 40
_MAX_DEFINITION_LINES = 120

SearchText = Annotated[str, Meta(min_length=2, max_length=200)]


class _Read(Struct):
    path: str
    start_line: int | None = None
    end_line: int | None = None


class _Search(Struct):
    text: SearchText
    folder: str | None = None


class _Name(Struct):
    name: SearchText


def _tool(name: str, description: str, required: str, /, **optional: str) -> Tool:
    properties = {key: {"type": kind} for key, kind in ({required: "string"} | optional).items()}
    return Tool(name, description, {"type": "object", "properties": properties, "required": [required]})


TOOLS = (
    _tool("read_file", "Read lines of a file at the head commit.", "path", start_line="integer", end_line="integer"),
    _tool("search", "Find the lines that hold this exact text.", "text", folder="string"),
    _tool("find_definition", "Show where a function, type or constant is defined.", "name"),
    _tool("find_uses", "List the lines that use a name.", "name"),
)


class LookupTools:
    """Runs a model's tool calls against one commit. `seen` collects the paths that the results showed."""

    def __init__(self, repo: Repo, commit: str, settings: Settings, near: Iterable[str] = ()) -> None:
        self._repo, self._commit, self._settings, self._near = repo, commit, settings, list(near)
        self.seen: set[str] = set()

    def run(self, call: ToolCall) -> str:
        try:
            match call.name:
                case "read_file":
                    result = self._read(_arguments(call, _Read))
                case "search":
                    result = self._search(_arguments(call, _Search))
                case "find_definition":
                    result = self._definition(_last_part(_arguments(call, _Name).name))
                case "find_uses":
                    result = self._listing(self._grep(_last_part(_arguments(call, _Name).name), whole_words=True))
                case _:
                    result = f"There is no such tool. Use one of: {', '.join(tool.name for tool in TOOLS)}."
        except (msgspec.MsgspecError, RecursionError) as error:
            result = f"Bad arguments: {error}"
        return clip(result, MAX_RESULT_CHARS)

    @cached_property
    def _files(self) -> CommitFiles:
        return CommitFiles(self._repo, self._commit, self._settings, self._near)

    def _read(self, request: _Read) -> str:
        path = posixpath.normpath(request.path)
        is_withheld = withheld(self._settings.ignore, self._near)(path)
        text = None if is_withheld else self._repo.read(self._commit, [path]).get(path)
        if text is None or "\0" in text:
            return "That is not a text file that you may read. Paths start at the repository's root."
        first = max(request.start_line or 1, 1)
        return self._lines(path, text, first, min(request.end_line or 10**9, first + _MAX_LINES - 1))

    def _search(self, request: _Search) -> str:
        folder = posixpath.normpath(request.folder or ".").strip("/")
        prefix = "" if folder in ("", ".") else f"{folder}/"
        return self._listing(self._grep(request.text, whole_words=False, prefix=prefix))

    def _definition(self, name: str) -> str:
        hits = self._grep(name, whole_words=True)
        paths = list(dict.fromkeys(hit.path for hit in hits))[:_MAX_FILES_PARSED]
        shown = [
            self._lines(path, text, found.start, min(found.end, found.start + _MAX_DEFINITION_LINES))
            for path, text in self._files.read(paths).items()
            for found in definitions(path, text)
            if found.name == name
        ]
        return "\n\n".join(shown[:5]) or f"No definition was found. The name appears here:\n{self._listing(hits)}"

    def _grep(self, term: str, *, whole_words: bool, prefix: str = "") -> list[Hit]:
        found = self._files.grep([term], whole_words=whole_words, only=lambda path: f"{path}/".startswith(prefix))
        return found.hits[term]

    def _listing(self, hits: list[Hit]) -> str:
        shown = hits[:_MAX_HITS]
        texts = self._files.read(list({hit.path for hit in shown}))
        lines = {path: _masked_lines(path, text) for path, text in texts.items()}
        self.seen.update(lines)
        rows = [
            f"{hit.path}:{hit.line}: {clip(line.strip(), _MAX_WIDTH)}"
            for hit in shown
            for line in lines.get(hit.path, [])[hit.line - 1 : hit.line]
        ]
        if len(hits) > _MAX_HITS:
            rows.append(f"At least {len(hits) - _MAX_HITS} more lines are left out.")
        return "\n".join(rows) or "Nothing was found."

    def _lines(self, path: str, text: str, first: int, last: int) -> str:
        lines = _masked_lines(path, text)
        self.seen.add(path)
        rows = [f"{number} {clip(line, _MAX_WIDTH)}" for number, line in enumerate(lines[first - 1 : last], first)]
        return "\n".join([f"{path} ({len(lines)} lines)", *rows])


def _masked_lines(path: str, text: str) -> list[str]:
    """The whole file is masked, since one line from the middle of a key does not look like a secret."""
    return split_lines(redact(text, path))


def _arguments(call: ToolCall, kind: type[Any]) -> Any:
    return msgspec.json.decode(call.arguments, type=kind, strict=False)


def _last_part(name: str) -> str:
    return name.replace("::", ".").removesuffix("()").rpartition(".")[2]
