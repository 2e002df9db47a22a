"""Look for proof that an earlier structural finding is fixed.

Such a finding is reported only when the break is certain, so its absence from a later review does not prove a fix.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nitless.analysis.findings.broken_imports import BROKEN_IMPORT_TITLE
from nitless.analysis.findings.conflict_markers import CONFLICT_TITLE
from nitless.analysis.findings.same_name import SameNameDefinitions
from nitless.analysis.findings.suspects import mismatch, uses_of
from nitless.analysis.languages.modules import Import
from nitless.analysis.languages.table import family_of, language_of, modules_of
from nitless.analysis.scope.resolve import refers_to, resolves_to
from nitless.analysis.syntax.line_patterns import is_comment, is_distinctive
from nitless.analysis.syntax.modules import module_name, read_imports, resolve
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

_IN_BACKTICKS = re.compile(r"`([^`]+)`")


def unproven_sites(
    repo: Repo, change: Change, settings: Settings, findings: Sequence[Finding]
) -> dict[str, tuple[CodeLocation, ...]]:
    """By fingerprint, the places that may still be broken. A finding with none is fixed."""
    if not findings:
        return {}
    near = [path for file in change.files for path in (file.path, file.old_path)]
    near += [site.file for finding in findings for site in (_location(finding), finding.cause) if site]
    parse_cache = ParseCache()
    edited, texts = read_edits(repo, change, parse_cache)
    code = HeadCode(CommitFiles(repo, change.revisions.head, settings, near), texts, parse_cache)
    search = _Search(code, change, edited)
    return {finding.fingerprint: search.sites(finding) for finding in findings}


class _Search:
    """Finds the sites that are still broken. The name comes from the finding's text: only that is stored."""

    def __init__(self, code: HeadCode, change: Change, edited: Sequence[EditedFile]) -> None:
        self._code, self._change, self._edited = code, change, edited

    def sites(self, finding: Finding) -> tuple[CodeLocation, ...]:
        code = self._code
        if finding.title == CONFLICT_TITLE:
            return tuple(self._conflict_markers(finding.file))
        if finding.title.endswith(BROKEN_IMPORT_TITLE):
            sites = list(self._imports(_first_name(finding.failure_scenario), finding))
        else:
            sites = list(self._uses(_first_name(finding.title), finding))
        is_unread = finding.file in code.files.blobs and finding.file not in code.files.sizes
        if is_unread or code.unsearched or code.hit_limit:
            sites.append(_location(finding))
        return tuple(dict.fromkeys(sites))

    def _conflict_markers(self, path: str) -> Iterator[CodeLocation]:
        """Each conflict marker that is left. Deleting only some of a conflict's markers does not resolve it."""
        for file in self._change.files:
            for line in file.changed_lines() if file.path == path else ():
                if line.new and line.text.startswith(("<<<<<<< ", ">>>>>>> ")):
                    yield CodeLocation(path, line.new)
        if any(file.path == path for file in self._change.left_out):
            yield CodeLocation(path, 1)

    def _imports(self, lost_path: str, finding: Finding) -> Iterator[CodeLocation]:
        code, name = self._code, module_name(lost_path)
        if lost_path in code.paths or code.is_untracked(lost_path):
            return
        for was in read_imports(finding.file, finding.quote):
            yield from self._unbound(finding.file, was.local) if was.local.isidentifier() else ()
        found = code.search([name], {}, lambda path: family_of(path) == family_of(lost_path))
        if found.crowded:
            yield _location(finding)
        paths = list(dict.fromkeys(hit.path for hit in found.hits[name]))
        code.load(paths)
        for path in paths:
            for each in code.imports(path):
                module = each.module if name in each.module else each.inner_module
                is_resolved = resolve(module, path, code.files.blobs)
                if modules_of(path).imports_file(code, path, each, lost_path) and not is_resolved:
                    yield CodeLocation(path, each.line)

    def _uses(self, name: str, finding: Finding) -> Iterator[CodeLocation]:
        code, defined_in = self._code, finding.cause.file if finding.cause else ""
        owner, _, term = name.rpartition(".")
        changed = [symbol for file in self._edited for symbol in file.symbols if symbol.changes_contract]
        if defined_in in code.files.blobs:  # If that file is gone, the definition may be in any changed file.
            changed = [symbol for symbol in changed if symbol.origin == defined_in]
        symbols = [s for s in changed if s.display_name == name or (s.is_gone and s.display_name == owner)]
        if symbols:
            for symbol in symbols:
                yield from self._uses_of_changed(symbol, finding)
        elif not self._is_unchanged(defined_in, owner, term):
            found = code.search([term], {}, lambda path: family_of(path) == family_of(finding.file))
            hits = (hit for hit in found.hits[term] if is_distinctive(term) or hit.path == finding.file)
            yield from (CodeLocation(hit.path, hit.line) for hit in hits if not is_comment(hit.text))

    def _is_unchanged(self, defined_in: str, owner: str, term: str) -> bool:
        """Whether the file `defined_in` was compared with its old version, and still defines the name."""
        uncompared = {file.path for file in self._change.left_out}
        uncompared |= {edited.file.path for edited in self._edited if edited.is_unparsed}
        parsed = None if defined_in in uncompared else self._code.parsed(defined_in)
        return bool(parsed and any(found.owner == owner for found in parsed.named([term])))

    def _uses_of_changed(self, symbol: ChangedSymbol, finding: Finding) -> Iterator[CodeLocation]:
        code = self._code
        if symbol.is_gone and (self._is_reexported(symbol) or code.is_untracked(symbol.path)):
            return
        if not symbol.definition.owner:
            yield from self._unbound(finding.file, symbol.term)
        files = [replace(file, symbols=[symbol] if symbol in file.symbols else []) for file in self._edited]
        trace = trace_change(code, files)
        same_named = SameNameDefinitions(code, trace)
        if symbol.term in trace.found.crowded:
            yield _location(finding)
        paths = list(dict.fromkeys(hit.path for hit in trace.code_hits(symbol) if not symbol.is_defined_at(hit)))
        code.load(paths)
        for path in paths:
            uses = list(uses_of(code, symbol, path))
            if code.parsed(path) is None or len(uses) >= MAX_PER_FILE:
                yield _location(finding) if path == finding.file else CodeLocation(path, 1)
            for use in uses:
                if _works(symbol, use) or (answer := refers_to(code, symbol, use)) is False:
                    continue
                # With an unknown receiver, only a use that was reported or is newly written is checked.
                is_new = trace.is_added(use) and (path == finding.file or is_distinctive(symbol.term))
                is_meant = is_new or CodeLocation(path, use.line) == _location(finding) or answer
                if is_meant and not (same_named.satisfy(symbol, use) or self._means_another(symbol, use)):
                    yield CodeLocation(path, use.line)

    def _is_reexported(self, symbol: ChangedSymbol) -> bool:
        """Whether the old module now imports the name from a file that defines it, so its own importers get it."""
        lines = self._code.lines(symbol.origin)
        return any(
            symbol.language.modules.packages_are_modules or "export" in lines[found.line - 1]
            for found in self._imports_of_another(symbol, symbol.origin, "")
        )

    def _means_another(self, symbol: ChangedSymbol, use: Reference) -> bool:
        """Whether the use now takes the name from where it has moved, or from another file that defines it."""
        qualifier = "" if use.role == "import" else use.qualifier
        added = (other for file in self._edited for other in file.symbols if other.change_kind == "added")
        moved = (other for other in added if symbol.is_gone and other.display_name == symbol.display_name)
        if any(resolves_to(self._code, other, use.path, use.line, qualifier, deep=True) for other in moved):
            return True
        return any(self._imports_of_another(symbol, use.path, qualifier))

    def _imports_of_another(self, symbol: ChangedSymbol, path: str, qualifier: str) -> Iterator[Import]:
        code = self._code
        if symbol.definition.owner or symbol.language.scope != "module":
            return
        for found in code.imports_named(path, qualifier or symbol.term):
            defined_in = resolve(found.inner_module if qualifier else found.module, path, code.files.blobs)
            parsed = code.parsed(defined_in) if defined_in and defined_in != symbol.origin else None
            if parsed and any(not other.owner for other in parsed.named([symbol.term if qualifier else found.name])):
                yield found

    def _unbound(self, path: str, name: str) -> Iterator[CodeLocation]:
        """The uses that are left when only their import is deleted."""
        code, language = self._code, language_of(path)
        if (
            not language
            or language.scope != "module"
            or any(found.local in (name, "*") for found in code.imports(path))
        ):
            return
        uses = [use for use in code.references(path, name) if not use.qualifier]
        if not any(use.role == "binding" for use in uses):
            yield from (CodeLocation(path, use.line) for use in uses if use.role == "use")


def _works(symbol: ChangedSymbol, use: Reference) -> bool:
    """Whether the use is fine even if it means the changed definition."""
    if use.role == "comment" or use.is_quoted:
        return True
    if use.has_parse_error:
        return False
    if symbol.is_gone:
        return use.role == "binding"
    if symbol.is_unexported:
        return use.path == symbol.origin or not (use.role == "import" or use.qualifier)
    if use.call is None or language_of(use.path) is None:
        return True
    if use.call.unknown:  # As in `f(*args)`.
        return False
    fitting = (found for found in symbol.new if found.signature and not mismatch(symbol, use, found))
    return any(not use.results or use.results == found.results for found in fitting)


def _first_name(text: str) -> str:
    found = _IN_BACKTICKS.search(text)
    return found[1] if found else ""


def _location(finding: Finding) -> CodeLocation:
    return CodeLocation(finding.file, finding.line)
