"""Look for proof that an earlier structural finding is fixed.

A finding is raised only when its break is certain. That it is not raised again therefore proves nothing.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nitless.analysis.findings.broken_imports import LOST_TITLE, wants
from nitless.analysis.findings.broken_uses import Judge, shown_name
from nitless.analysis.findings.conflict_markers import CONFLICT_TITLE
from nitless.analysis.findings.same_name import SameNameDefinitions
from nitless.analysis.findings.suspects import misfit, uses_of
from nitless.analysis.languages.table import family_of, language_of
from nitless.analysis.scope.inheritance import Inheritance
from nitless.analysis.scope.resolve import resolves_to
from nitless.analysis.syntax.imports import Import, read_imports
from nitless.analysis.syntax.line_patterns import is_comment, is_distinctive
from nitless.analysis.syntax.modules import module_name, resolve
from nitless.analysis.syntax.references import MAX_PER_FILE, Reference
from nitless.analysis.tracing.changed_definitions import read_edits
from nitless.analysis.tracing.head_code import HeadCode, ParseCache
from nitless.analysis.tracing.symbols import ChangedSymbol, EditedFile
from nitless.analysis.tracing.trace import trace_change
from nitless.config.settings import Settings
from nitless.core.change import Change
from nitless.core.finding import CodeLocation, Finding
from nitless.git.repo import Repo
from nitless.git.search import CommitFiles

_IMPORT_NAMES = ("python", "js")  # Where a name from another file must be imported, by its path.
_IN_BACKTICKS = re.compile(r"`([^`]+)`")


def unproven_sites(
    repo: Repo, change: Change, settings: Settings, findings: Sequence[Finding]
) -> dict[str, tuple[CodeLocation, ...]]:
    """By fingerprint, the places that may still be broken. A finding with none is fixed."""
    if not findings:
        return {}
    near = [path for file in change.files for path in (file.path, file.old_path)]
    near += [site.file for finding in findings for site in (_site(finding), finding.cause) if site]
    trees = ParseCache()
    edited, texts = read_edits(repo, change, trees)
    code = HeadCode(CommitFiles(repo, change.revisions.head, settings, near), texts, trees)
    search = _Search(code, change, edited)
    return {finding.fingerprint: search.sites(finding) for finding in findings}


class _Search:
    """Finds what is left of a break. What a finding is about is read from its words, which every marker holds."""

    def __init__(self, code: HeadCode, change: Change, edited: Sequence[EditedFile]) -> None:
        self._code, self._change, self._edited = code, change, edited

    def sites(self, finding: Finding) -> tuple[CodeLocation, ...]:
        code = self._code
        if finding.title == CONFLICT_TITLE:
            return tuple(self._conflict_markers(finding.file))
        if finding.title.endswith(LOST_TITLE):
            sites = list(self._imports(_first_name(finding.failure_scenario), finding))
        else:
            sites = list(self._uses(_first_name(finding.title), finding))
        is_unread = finding.file in code.snapshot.blobs and finding.file not in code.snapshot.sizes
        if is_unread or code.unsearched or code.was_cut:
            sites.append(_site(finding))
        return tuple(dict.fromkeys(sites))

    def _conflict_markers(self, path: str) -> Iterator[CodeLocation]:
        """One marker is enough: deleting the others resolves nothing."""
        for file in self._change.files:
            for line in file.changed_lines() if file.path == path else ():
                if line.new and line.text.startswith(("<<<<<<< ", ">>>>>>> ")):
                    yield CodeLocation(path, line.new)
        if any(file.path == path for file in self._change.left_out):
            yield CodeLocation(path, 1)

    def _imports(self, lost: str, finding: Finding) -> Iterator[CodeLocation]:
        code, name = self._code, module_name(lost)
        if lost in code.snapshot.blobs:
            return
        for was in read_imports(finding.file, finding.quote):
            yield from self._unbound(finding.file, was.local) if was.local.isidentifier() else ()
        found = code.search([name], {}, lambda path: family_of(path) == family_of(lost))
        if found.crowded:
            yield _site(finding)
        paths = list(dict.fromkeys(hit.path for hit in found.hits[name]))
        code.load(paths)
        for path in paths:
            for each in code.imports(path):
                module = each.module if name in each.module else each.inner_module
                is_served = family_of(path) in _IMPORT_NAMES and resolve(module, path, code.snapshot.blobs)
                if wants(code, path, each, lost) and not is_served:
                    yield CodeLocation(path, each.line)

    def _uses(self, name: str, finding: Finding) -> Iterator[CodeLocation]:
        code, home = self._code, finding.cause.file if finding.cause else ""
        owner, _, term = name.rpartition(".")
        changed = [symbol for file in self._edited for symbol in file.symbols if symbol.changes_contract]
        if home in code.snapshot.blobs:  # Otherwise it may have moved.
            changed = [symbol for symbol in changed if symbol.origin == home]
        symbols = [s for s in changed if shown_name(s) == name or (s.is_gone and shown_name(s) == owner)]
        if symbols:
            for symbol in symbols:
                yield from self._uses_of_changed(symbol, finding)
        elif not self._is_as_before(home, owner, term):
            found = code.search([term], {}, lambda path: family_of(path) == family_of(finding.file))
            hits = (hit for hit in found.hits[term] if is_distinctive(term) or hit.path == finding.file)
            yield from (CodeLocation(hit.path, hit.line) for hit in hits if not is_comment(hit.text))

    def _is_as_before(self, home: str, owner: str, term: str) -> bool:
        """For a name that no changed definition has: whether its file was compared, and defines it."""
        uncompared = {file.path for file in self._change.left_out} | {
            e.file.path for e in self._edited if e.is_unparsed
        }
        source = None if home in uncompared else self._code.source(home)
        return bool(source and any(found.owner == owner for found in source.named([term])))

    def _uses_of_changed(self, symbol: ChangedSymbol, finding: Finding) -> Iterator[CodeLocation]:
        code = self._code
        if symbol.is_gone and self._is_passed_on(symbol):
            return
        if not symbol.definition.owner:
            yield from self._unbound(finding.file, symbol.term)
        files = [replace(file, symbols=[symbol] if symbol in file.symbols else []) for file in self._edited]
        trace = trace_change(code, files)
        judge = Judge(code, self._change, trace)
        namesakes = SameNameDefinitions(code, trace, Inheritance(code))
        if symbol.term in trace.found.crowded:
            yield _site(finding)
        paths = list(dict.fromkeys(hit.path for hit in trace.code_hits(symbol) if not symbol.is_defined_at(hit)))
        code.load(paths)
        for path in paths:
            uses = list(uses_of(code, symbol, path))
            if code.source(path) is None or len(uses) >= MAX_PER_FILE:
                yield _site(finding) if path == finding.file else CodeLocation(path, 1)
            for use in uses:
                if _works(symbol, use) or judge.reaches(symbol, use) is False:
                    continue
                # With an unknown receiver, only a use that was reported or is newly written is in question.
                is_new = trace.is_added(use) and (path == finding.file or is_distinctive(symbol.term))
                is_meant = is_new or CodeLocation(path, use.line) == _site(finding) or judge.link(symbol, use)
                if is_meant and not (namesakes.serve(symbol, use) or self._means_another(symbol, use)):
                    yield CodeLocation(path, use.line)

    def _is_passed_on(self, symbol: ChangedSymbol) -> bool:
        """Whether the old module now imports the name from a file that defines it, so its own importers get it."""
        lines = self._code.lines(symbol.origin)
        return any(
            symbol.language.family == "python" or "export" in lines[found.line - 1]
            for found in self._imports_of_another(symbol, symbol.origin, "")
        )

    def _means_another(self, symbol: ChangedSymbol, use: Reference) -> bool:
        """Whether the use now takes the name from where it has moved, or from another file that defines it."""
        through = "" if use.role == "import" else use.qualifier
        added = (other for file in self._edited for other in file.symbols if other.how == "added")
        moved = (other for other in added if symbol.is_gone and shown_name(other) == shown_name(symbol))
        if any(resolves_to(self._code, other, use.path, use.line, through, deep=True) for other in moved):
            return True
        return any(self._imports_of_another(symbol, use.path, through))

    def _imports_of_another(self, symbol: ChangedSymbol, path: str, through: str) -> Iterator[Import]:
        code = self._code
        if symbol.definition.owner or symbol.language.family not in _IMPORT_NAMES:
            return
        for found in code.imports_named(path, through or symbol.term):
            home = resolve(found.inner_module if through else found.module, path, code.snapshot.blobs)
            source = code.source(home) if home and home != symbol.origin else None
            if source and any(not other.owner for other in source.named([symbol.term if through else found.name])):
                yield found

    def _unbound(self, path: str, name: str) -> Iterator[CodeLocation]:
        """The uses that are left when only their import is deleted."""
        code = self._code
        if family_of(path) not in _IMPORT_NAMES or any(found.local in (name, "*") for found in code.imports(path)):
            return
        uses = [use for use in code.references(path, name) if not use.qualifier]
        if not any(use.role == "binding" for use in uses):
            yield from (CodeLocation(path, use.line) for use in uses if use.role == "use")


def _works(symbol: ChangedSymbol, use: Reference) -> bool:
    """Whether the use is fine even if it means the changed definition."""
    if use.role == "comment" or use.is_quoted:
        return True
    if use.damaged:
        return False
    if symbol.is_gone:
        return use.role == "binding"
    if symbol.is_hidden:
        return use.path == symbol.origin or not (use.role == "import" or use.qualifier)
    if use.call is None or language_of(use.path) is None:
        return True
    if use.call.unknown:  # As in `f(*args)`.
        return False
    fitting = (found for found in symbol.new if found.signature and not misfit(symbol, use, found))
    return any(not use.results or use.results == found.results for found in fitting)


def _first_name(text: str) -> str:
    found = _IN_BACKTICKS.search(text)
    return found[1] if found else ""


def _site(finding: Finding) -> CodeLocation:
    return CodeLocation(finding.file, finding.line)
