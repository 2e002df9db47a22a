"""Run the checkers that a change calls for."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from nitless.analysis.findings.broken_imports import BROKEN_IMPORT_TITLE
from nitless.analysis.paths import is_sample
from nitless.analysis.tracing.head_code import HeadCode, ParseCache
from nitless.checks.checkers.attribution import Attribution
from nitless.checks.checkers.causes import Cause, find_causes, find_users, places_of
from nitless.checks.checkers.checker import BREAKS, Checker, CheckerFailed
from nitless.checks.checkers.compare import Comparison, compare
from nitless.checks.checkers.findings import finding_for, masked_message
from nitless.checks.checkers.languages import CHECKERS
from nitless.checks.checkers.process import Host
from nitless.checks.diagnostics import Diagnostic
from nitless.config.settings import Settings
from nitless.context.gather import TracedContext
from nitless.core.change import Change
from nitless.core.finding import Finding
from nitless.core.text import count
from nitless.git.repo import Repo
from nitless.git.search import CommitFiles, files_near

log = logging.getLogger(__name__)

_WORD = re.compile(r"[\w$]+")


class CheckerResults(Struct):
    """What the checkers add to a review."""

    findings: list[Finding]  # Tracing's findings, merged with the checkers'.
    evidence: list[Diagnostic] = []  # New errors with no known cause.
    gaps: list[str] = []  # What was not checked, and why.
    cleared: set[str] = set()  # The fingerprints of earlier findings whose errors are gone.


def check_change(
    repo: Repo,
    change: Change,
    settings: Settings,
    host: Host,
    traced: TracedContext,
    earlier: Sequence[Finding] = (),
) -> CheckerResults:
    """`traced` has the findings made so far, and `earlier` the open ones of checkers."""
    results = CheckerResults(list(traced.findings))
    causes = find_causes(repo, change, traced.symbols)
    if not (causes or earlier):
        return results
    files = files_near(repo, change.revisions.head, settings, change.files)
    run = _Run(repo, change, files, host, results)
    for checker in CHECKERS:
        own_causes = [cause for cause in causes if cause.symbol.language.family == checker.family]
        try:
            run.check(checker, own_causes, [finding for finding in earlier if finding.checker == checker.name])
        except CheckerFailed as error:
            results.gaps.append(f"{checker.language}, because {checker.name} {error}")
        except OSError as error:
            results.gaps.append(f"{checker.language}, because {checker.name} could not run: {error.strerror}.")
    return results


class _Run(Struct):
    """Adds each checker's outcome to `results`."""

    repo: Repo
    change: Change
    files: CommitFiles
    host: Host
    results: CheckerResults
    own_modules: dict[str, bool] = {}

    def check(self, checker: Checker, causes: Sequence[Cause], earlier: Sequence[Finding]) -> None:
        users, is_complete = find_users(checker, causes, self.files, self.change, self.results.findings)
        renamed = {file.old_path: file.path for file in self.change.files}
        homes = {finding: renamed.get(finding.file, finding.file) for finding in earlier}
        still_there = (path for path in homes.values() if path in self.files.blobs and path.endswith(checker.checks))
        wanted = dict.fromkeys((*still_there, *users))
        traced = self._to_confirm(checker, causes)
        names = {term for cause in causes for term in (cause.symbol.term, cause.symbol.definition.name)}
        failing: set[str] = set()
        if paths := wanted | dict.fromkeys(path for finding in traced for path, _ in sorted(places_of(finding))):
            log.info("Running %s", checker.name)
            matters = partial(self._matters, checker, wanted, names | _names_in(earlier))
            comparison = compare(checker, self.host, self.repo, self.change, self.files, list(paths), matters)
            for finding in traced:
                if self._is_refuted(checker, finding, comparison):
                    self.results.findings.remove(finding)
            self._report(checker, causes, comparison)
            failing = {error.path for error in comparison.new if checker.classify(error)[0] in BREAKS}
            if left := [path for path in wanted if path not in comparison.checked]:
                is_complete = False
                self.results.gaps.append(f"{count(len(left), 'file')} that {checker.name} left, such as {left[0]}.")
        for finding, path in homes.items() if is_complete else ():
            cause = [cause for cause in causes if f"`{cause.name}`" in finding.title]
            if failing.isdisjoint((path, *find_users(checker, cause, self.files, self.change)[0])):
                self.results.cleared.add(finding.fingerprint)

    def _to_confirm(self, checker: Checker, causes: Sequence[Cause]) -> list[Finding]:
        """The findings of tracing that this checker can judge, if it is installed."""
        if not (checker.overrules_tracing and causes and self.host.can_run(checker)):
            return []
        judged = [c for c in causes if ("missing" if c.is_out_of_reach else "call") in checker.overrules_tracing]
        code = HeadCode(self.files, {}, ParseCache())
        return [
            finding
            for finding in self.results.findings
            if any(cause.is_reported_by(finding) for cause in judged)
            or (checker.missing_import and finding.title.endswith(BROKEN_IMPORT_TITLE))
            if all(
                path.endswith(checker.checks) and checker.is_built(path, code.lines(path)[: line - 1])
                for path, line in places_of(finding)
            )
        ]

    def _is_refuted(self, checker: Checker, finding: Finding, comparison: Comparison) -> bool:
        """Whether the checker read each of its files, and found nothing there that may be the break or may hide it."""
        places, names = places_of(finding), _names_in([finding])
        paths = {path for path, _ in places}
        is_member = bool(re.search(r"\w\.[\w$]+`", finding.title))
        unknown = {(e.path, e.line) for e in comparison.at_head if checker.classify(e)[0] == "unknown type"}
        # A compiler skips the body of a function whose header has a type that it lacks.
        if unknown and (is_member or not unknown.isdisjoint(self._headers_around(places))):
            return False
        return paths.issubset(comparison.checked) and not any(
            (checker.classify(error)[0] in ("call", "type") and "no longer fits" in finding.title)
            or (error.path, error.line) in places
            or names.intersection(_WORD.findall(error.message))
            or (checker.absent_module(error) is not None and not self._lacks_dependency(checker, error))
            for error in comparison.at_head
            if error.path in paths
        )

    def _headers_around(self, places: Collection[tuple[str, int]]) -> Iterator[tuple[str, int]]:
        code = HeadCode(self.files, {}, ParseCache())
        for path, line in sorted(places):
            for found in parsed.definitions([line]) if (parsed := code.parsed(path)) else ():
                yield from ((path, number) for number in range(found.start, found.body_line + 1))

    def _matters(self, checker: Checker, wanted: Collection[str], names: set[str], error: Diagnostic) -> bool:
        """Whether an error, if it is new, may be the change's fault and not that of an absent dependency."""
        if is_sample(error.path) or self._lacks_dependency(checker, error):
            return False
        kind, name = checker.classify(error)
        if error.path not in wanted:
            is_included = not error.path.endswith(checker.checks)  # A header, which has no run of its own.
            return is_included and kind in BREAKS and name in ("", *names)
        is_follow_on = re.search(checker.follow_on, f"{error.rule} {error.message}")
        return not is_follow_on or not names.isdisjoint(_WORD.findall(name or error.message))

    def _report(self, checker: Checker, causes: Sequence[Cause], comparison: Comparison) -> None:
        findings, errors = self.results.findings, comparison.new
        code = HeadCode(self.files, {}, ParseCache())
        code.load(error.path for error in errors)
        attribution = Attribution(checker, self.change, causes, comparison, code)
        explained = attribution.by_cause()
        for cause, own_errors in explained.items():
            group = [site for error in own_errors for site in attribution.sites(cause, error)]
            # A C function changes in both its header and its source file, and tracing may have named the other as
            # cause.
            places = {(error.path, error.line) for error in group}
            overlapping = (each for each in findings if f"`{cause.name}`" in each.title and places & places_of(each))
            known = next(filter(cause.is_reported_by, findings), None) or next(overlapping, None)
            if known:
                findings[findings.index(known)] = finding_for(checker, cause, group, code, known)
            elif group := [error for error in group if not self._is_reported(error)]:
                findings.append(finding_for(checker, cause, group, code, None))
        certain = {error for group in explained.values() for error in group}
        self.results.evidence += (
            replace(error, message=masked_message(error, code))
            for error in errors
            if not (error in certain or self._is_reported(error))
        )

    def _lacks_dependency(self, checker: Checker, error: Diagnostic) -> bool:
        """Whether an import failed only because dependencies are not installed: the repository has no such module."""
        module = checker.absent_module(error)
        if module and module not in self.own_modules:
            paths = (*self.files.blobs, *(file.old_path for file in self.change.files))
            self.own_modules[module] = any(f"/{module}/" in f"/{path.rpartition('.')[0]}/" for path in paths)
        return bool(module and not self.own_modules[module])

    def _is_reported(self, error: Diagnostic) -> bool:
        structural = (finding for finding in self.results.findings if finding.source == "structure")
        return any((error.path, error.line) in places_of(finding) for finding in structural)


def _names_in(findings: Sequence[Finding]) -> set[str]:
    """The last word of the name in each title."""
    return {name for finding in findings for name in re.findall(r"([\w$]+)`(?: |$)", finding.title)}
