"""Which files of a change a finding names or depends on."""

import posixpath
import re
from collections.abc import Iterator

from nitless.analysis.languages.table import family_of, language_of, modules_of
from nitless.analysis.syntax.line_patterns import is_distinctive, is_import
from nitless.analysis.syntax.modules import read_imports
from nitless.core.change import FileDiff, Side
from nitless.core.finding import Finding
from nitless.review.findings.change_code import ChangeCode

_WORD = re.compile(r"[^\W\d]\w+")
_IMPORT_WORDS = {"import", "from", "as", "use", "using", "include", "require", "const", "let", "var", "static"}
_NEAR_LINES = 5
_LONGEST_SCOPE = 300
_MAX_FILES_PARSED = 100


def lines_around(finding: Finding, code: ChangeCode) -> tuple[int, int]:
    """The first and last line of the definition that holds a finding, or else of its neighbourhood."""
    around = code.enclosing(finding.file, finding.line, finding.side)
    if around and 0 < around.end - around.start < _LONGEST_SCOPE:
        return min(around.start, finding.line), max(around.end, finding.end_line)
    return max(finding.line - _NEAR_LINES, 1), finding.end_line + _NEAR_LINES


class Dependencies:
    """What one finding depends on: the files that it or its code names, and the definitions that its code uses."""

    def __init__(self, finding: Finding, code: ChangeCode) -> None:
        self._finding = finding
        self._text = code.text(finding.file, finding.side)
        self._finding_text = f"{finding.title} {finding.failure_scenario} {finding.quote}"
        self._finding_words = set(re.findall(r"[^\W_]+", self._finding_text.lower()))
        first, last = lines_around(finding, code)
        lines = code.lines(finding.file, finding.side).lines
        self._used = set(_WORD.findall(" ".join(lines.get(number, "") for number in range(first, last + 1))))
        self._terms = set(_WORD.findall(" ".join(re.findall(r"`([^`]+)`", self._finding_text))))
        self._terms |= set(filter(is_distinctive, _WORD.findall(self._finding_text)))
        self._scope = finding.scope.rpartition(".")[2]
        imports = [found for found in read_imports(finding.file, self._text) if found.local in {*self._used, "", "*"}]
        self._modules = {word for found in imports for word in re.split(r"[./]", found.inner_module)}

    def names(self, path: str) -> bool:
        """Whether the finding's text or its file contains this file's name."""
        name = re.compile(rf"(?<![\w.-]){re.escape(posixpath.basename(path))}(?![\w-])")
        is_plain_word = "." not in posixpath.basename(path)
        return path != self._finding.file and bool(
            name.search(self._finding_text) or (not is_plain_word and name.search(self._text))
        )

    def describes(self, path: str) -> bool:
        """Whether the finding has every word of the file's name, as "the rates file" does for `data/rates.json`."""
        words = set(re.findall(r"[^\W_]{3,}", posixpath.basename(path).lstrip(".").partition(".")[0].lower()))
        return bool(words) and words <= self._finding_words

    def among(self, changes: ChangeCode) -> Iterator[FileDiff]:
        """The files in `changes` whose edits may affect the finding."""
        parsed = 0
        for file in changes.change.files:
            if self._is_named(file) or self._is_mentioned(file):
                yield file
            elif names := self._reachable_names(file):
                parsed += 1
                if parsed > _MAX_FILES_PARSED or not names.isdisjoint(_edited_definitions(file, changes)):
                    yield file

    def _is_named(self, file: FileDiff) -> bool:
        finding, is_source = self._finding, family_of(file.path) is not None
        if file.path == finding.file:
            return not is_source  # Without definitions, we cannot tell which of its edits matter.
        if self.names(file.path) or self.names(file.old_path) or (finding.cause and finding.cause.file == file.path):
            return True
        module = modules_of(file.path).imported_as(file.path)
        if is_source and module and module in self._modules:
            return True
        return (file.status != "modified" or not is_source) and self.describes(file.path)

    def _is_mentioned(self, file: FileDiff) -> bool:
        """Whether an edited line has the name of the finding's function, or imports a name that its code uses.

        In a file that is not source code, any name that the finding mentions counts.
        """
        texts = [line.text[:500] for line in file.changed_lines()]
        if family_of(file.path) is None:
            return any(self._terms.intersection(_WORD.findall(text)) for text in texts)
        if file.path == self._finding.file:
            imported = {word for text in texts if is_import(text) for word in _WORD.findall(text)} - _IMPORT_WORDS
            if imported & self._used:
                return True
        is_unique = file.path == self._finding.file or is_distinctive(self._scope)
        return is_unique and any(self._scope in _WORD.findall(text) for text in texts if self._scope in text)

    def _reachable_names(self, file: FileDiff) -> set[str]:
        """The names by which the finding's code could reach a definition in this file without importing it."""
        own, language = self._finding.file, language_of(file.path)
        if file.path == own:
            return self._used | self._terms
        if language is None or language.family != family_of(own):
            return set()
        is_neighbour = language.scope != "module" and posixpath.dirname(file.path) == posixpath.dirname(own)
        names = self._used | self._terms if is_neighbour else set(filter(is_distinctive, self._used)) | self._terms
        in_hunks = {word for hunk in file.hunks for line in hunk.lines for word in _WORD.findall(line.text[:500])}
        return names if is_neighbour or names & in_hunks else set()


def _edited_definitions(file: FileDiff, changes: ChangeCode) -> Iterator[str]:
    for line in file.changed_lines():
        side: Side = "new" if line.new else "old"
        if around := changes.enclosing(file.path, line.number(side) or 0, side):
            yield around.owner if around.is_constructor else around.name
