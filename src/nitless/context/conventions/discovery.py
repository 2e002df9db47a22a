"""Find the rule files above the changed paths, keep those that apply, and follow their imports."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from nitless.analysis.paths import is_prose, spellings
from nitless.config.layers import REPO_FILE
from nitless.config.settings import Rule, Settings
from nitless.context.conventions import formats
from nitless.context.conventions.budget import Priority, RuleText
from nitless.core.context import RuleFile
from nitless.core.errors import UsageError
from nitless.core.ignore import withheld
from nitless.core.text import ancestors, clip
from nitless.git.repo import Repo, is_inside
from nitless.git.trees import FOLDER_MODE

MAX_FILES = 500
MAX_IMPORTS = 100
MAX_IMPORT_DEPTH = 5
_TOOL_FOLDERS = (".cursor", ".github", ".colony", ".claude")

Format = Literal["markdown", "cursor", "copilot", "coderabbit", "nitless"]
# Each pattern is for a lower-case path, relative to the folder that the file applies to.
_KINDS: tuple[tuple[str, Format, Priority], ...] = (
    (r"review\.md|\.cursor/bugbot\.md|\.colony/conventions\.md", "markdown", Priority.REVIEW),
    (r"agents\.md|(?:\.claude/)?claude\.md|\.github/copilot-instructions\.md", "markdown", Priority.GENERAL),
    # Usually a folder. Match it too if it is a file, or a link: a link to a folder is then reported as unread.
    (r"\.cursor/rules", "markdown", Priority.GENERAL),
    (r"\.cursor/rules/.+\.mdc", "cursor", Priority.GENERAL),
    (r"\.github/instructions/.+\.instructions\.md", "copilot", Priority.GENERAL),
    (r"\.coderabbit\.ya?ml", "coderabbit", Priority.REVIEW),
    (re.escape(REPO_FILE), "nitless", Priority.REVIEW),
)
_ANY_KIND = re.compile("|".join(pattern for pattern, _, _ in _KINDS))


class _Candidate(Struct, frozen=True):
    path: str
    folder: str  # It applies to the files below this one.
    format: Format
    priority: Priority
    importer: str = ""


class RuleReader:
    """Reads the rule files of one commit. `unread` collects those that could not be used."""

    def __init__(self, repo: Repo, commit: str, settings: Settings) -> None:
        self._repo, self._commit, self._settings = repo, commit, settings
        self._is_withheld = withheld(settings.ignore)
        self._below: defaultdict[str, list[str]] = defaultdict(list, {"": []})  # The changed paths in each folder.
        self.unread: dict[str, RuleFile] = {}

    def read(self, paths: Sequence[str]) -> list[RuleText]:
        """The rules that apply to `paths`: the files from the root down, and then the files that they import."""
        for path in paths:
            for folder in ancestors(path):
                self._below[folder].append(path)
        candidates = sorted(self._candidates(), key=lambda each: (len(each.folder), each.priority, each.path))
        for extra in candidates[MAX_FILES:][:1]:
            self._skip(extra.path, f"it and {len(candidates) - MAX_FILES - 1:,} more are past {MAX_FILES} rule files")
        found: dict[tuple[str, str], RuleText] = {}
        pending, imports_left = candidates[:MAX_FILES], MAX_IMPORTS
        for _ in range(MAX_IMPORT_DEPTH + 1):
            imported: list[_Candidate] = []
            for candidate, real, text in self._texts(pending):
                is_new = not any((real, folder) in found for folder in ancestors(f"{candidate.folder}/"))
                if is_new and (rules := self._applying(candidate, real, text)):
                    found[real, candidate.folder] = rules
                    imported += self._imports(candidate, real, rules.text)
            imported = self._existing(imported)
            pending = imported[:imports_left]
            for extra in imported[imports_left:][:1]:
                self._skip(extra.path, f"it and others are past {MAX_IMPORTS} imports")
            imports_left -= len(pending)
        for candidate in pending:
            self._skip(candidate.path, f"it is more than {MAX_IMPORT_DEPTH} imports deep")
        for path, _ in found:
            self.unread.pop(path, None)
        return list(found.values())

    def _candidates(self) -> Iterator[_Candidate]:
        listings = self._repo.trees.listings(self._commit, self._below)
        names = [(folder, name) for folder, listing in listings.items() for name in listing]
        tools = {posixpath.join(folder, name) for folder, name in names if name.lower() in _TOOL_FOLDERS}
        owners = [(posixpath.join(folder, name), folder) for folder, name in names if _ANY_KIND.fullmatch(name.lower())]
        for path in self._files_below(tools):
            owners += [(path, posixpath.dirname(folder)) for folder in ancestors(path) if folder in tools]
        kinds = _KINDS if self._settings.conventions_file else _KINDS[-1:]
        known = set()
        for path, folder in owners:
            name = path[len(folder) :].lstrip("/").lower()
            for pattern, form, priority in kinds:
                if re.fullmatch(pattern, name) and self._is_wanted(form, folder):
                    known.add(path)
                    yield _Candidate(path, folder, form, priority)
        yield from (candidate for candidate in self._named_in_settings() if candidate.path not in known)

    def _is_wanted(self, form: Format, folder: str) -> bool:
        """Skips the root's `.nitless.toml`, which is in the settings already, and nested ones if `rules` is locked."""
        return form != "nitless" or (bool(folder) and "rules" not in self._settings.locked)

    def _named_in_settings(self) -> list[_Candidate]:
        name = self._settings.conventions_file
        if name.lower() in ("", "agents.md"):
            return []
        return self._existing(
            _Candidate(posixpath.join(folder, spelling), folder, "markdown", Priority.REVIEW)
            for folder in self._below
            for spelling in dict.fromkeys(spellings(name))
        )

    def _files_below(self, folders: Iterable[str]) -> list[str]:
        files: list[str] = []
        while listings := self._repo.trees.listings(self._commit, folders):
            modes = {f"{folder}/{name}": mode for folder in listings for name, (mode, _) in listings[folder].items()}
            folders = [path for path, mode in modes.items() if mode == FOLDER_MODE]
            files += (path for path, mode in modes.items() if mode != FOLDER_MODE)
        return sorted(set(files))

    def _existing(self, candidates: Iterable[_Candidate]) -> list[_Candidate]:
        candidates = list(candidates)
        entries = self._repo.entries(self._commit, (candidate.path for candidate in candidates))
        return [each for each in candidates if each.path in entries and entries[each.path].mode != FOLDER_MODE]

    def _texts(self, candidates: Sequence[_Candidate]) -> Iterator[tuple[_Candidate, str, str]]:
        files = self._repo.read_through_links(self._commit, (candidate.path for candidate in candidates))
        for candidate in candidates:
            real, text = files.get(candidate.path, ("", ""))
            if self._is_withheld(candidate.path) or (real and self._is_withheld(real)):
                self._skip(candidate.path, "it is ignored, or may hold secrets")
            elif not real or "\0" in text:
                self._skip(candidate.path, "it is too large, not text, or a link to no file in the repository")
            else:
                yield candidate, real, re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).strip()

    def _applying(self, candidate: _Candidate, real: str, text: str) -> RuleText | None:
        """The part of a file that applies to the changed paths."""
        try:
            rules = [rule for rule in _parse(candidate.format, text) if rule.text and self._applies(rule, candidate)]
        except UsageError as error:
            self._skip(candidate.path, clip(str(error).rstrip("."), 200))
            return None
        if not rules:
            return None
        scope = f"rules for {candidate.folder}/" if candidate.folder else "rules"
        why = f"{scope}, imported by {candidate.importer}" if candidate.importer else scope
        return RuleText(real, candidate.folder, why, "\n\n".join(map(_written, rules)), candidate.priority)

    def _applies(self, rule: Rule, candidate: _Candidate) -> bool:
        if not rule.paths:
            return True
        from_root = self._below[candidate.folder]
        from_folder = [path[len(candidate.folder) :].lstrip("/") for path in from_root]
        # In another tool's nested file, a pattern may be relative to its folder or to the root.
        return formats.matches_any(rule.paths, from_folder + ([] if candidate.format == "nitless" else from_root))

    def _imports(self, importer: _Candidate, real: str, text: str) -> Iterator[_Candidate]:
        if importer.format != "markdown" or not (is_prose(real) or not importer.importer):
            return
        for name in formats.imports(text)[: 5 * MAX_IMPORTS]:
            path = posixpath.normpath(posixpath.join(posixpath.dirname(real), name))
            if is_inside(path) and not name.startswith("~"):
                priority = importer.priority if is_prose(path) else Priority.BUILD
                yield _Candidate(path, importer.folder, "markdown", priority, real)
            elif name.lower().endswith(".md"):
                self._skip(clip(name, 200), "it is outside the repository")

    def _skip(self, path: str, reason: str) -> None:
        self.unread[path] = RuleFile(path, "not_read", reason)


def is_rule_file(path: str) -> bool:
    return any(re.search(rf"(?:^|/)(?:{pattern})$", path.lower()) for pattern, _, _ in _KINDS)


def _parse(form: Format, text: str) -> Sequence[Rule]:
    if form == "nitless":
        return formats.nitless_rules(text)
    if form == "coderabbit":
        return formats.coderabbit_rules(text)
    if form == "markdown":
        return [Rule("", text)]
    rule = formats.cursor_rule(text) if form == "cursor" else formats.copilot_rule(text)
    return [rule] if rule else []


def _written(rule: Rule) -> str:
    scope = f"For {clip(', '.join(rule.paths), 300)}:\n" if rule.paths else ""
    return f"{scope}- {rule.name}: {rule.text}" if rule.name else scope + rule.text
