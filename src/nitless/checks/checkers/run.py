"""Run the checkers that a change calls for."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.analysis.paths import is_sample
from nitless.checks.checkers.attribution import Attribution
from nitless.checks.checkers.causes import Cause, defined_elsewhere, find_causes, find_users, places_of
from nitless.checks.checkers.checker import Checker, CheckerFailed
from nitless.checks.checkers.compare import compare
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
from nitless.git.search import CommitFiles

_MAX_ERRORS = 2000


class CheckerResults(Struct):
    """What the checkers add to a review."""

    findings: list[Finding]  # Those of tracing, merged with the checkers'.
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
    near = [path for file in change.files for path in (file.path, file.old_path)]
    files = CommitFiles(repo, change.revisions.head, settings, near)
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

    def check(self, checker: Checker, causes: Sequence[Cause], earlier: Sequence[Finding]) -> None:
        users, is_complete = find_users(checker, causes, self.files, self.results.findings) if causes else ([], True)
        renamed = {file.old_path: file.path for file in self.change.files}
        homes = {finding: renamed.get(finding.file, finding.file) for finding in earlier}
        still_there = (path for path in homes.values() if path in self.files.blobs and path.endswith(checker.checks))
        wanted = list(dict.fromkeys((*still_there, *users)))
        errors: list[Diagnostic] = []
        if wanted:
            comparison = compare(checker, self.host, self.repo, self.change, self.files, wanted)
            errors = [error for error in comparison.new if not is_sample(error.path)]
            self._report(checker, causes, errors[:_MAX_ERRORS])
            if left := [path for path in wanted if path not in comparison.checked]:
                is_complete = False
                self.results.gaps.append(f"{count(len(left), 'file')} that {checker.name} left, such as {left[0]}.")
        failing = {error.path for error in errors if checker.classify(error)[0] in ("missing", "call", "type")}
        for finding, path in homes.items() if is_complete else ():
            cause = [cause for cause in causes if f"`{cause.name}`" in finding.title]
            if failing.isdisjoint((path, *(find_users(checker, cause, self.files, ())[0] if cause else ()))):
                self.results.cleared.add(finding.fingerprint)

    def _report(self, checker: Checker, causes: Sequence[Cause], errors: Sequence[Diagnostic]) -> None:
        findings = self.results.findings
        paths = {*(error.path for error in errors), *(cause.symbol.origin for cause in causes)}
        texts = self.repo.read(self.change.revisions.head, paths) if errors else {}
        redefined = defined_elsewhere(checker, causes if errors else (), self.files)
        attribution = Attribution(checker, self.change, causes, errors, texts, redefined)
        explained = attribution.by_cause()
        for cause, own_errors in explained.items():
            group = [attribution.at_call(cause, error) for error in own_errors]
            # A C function changes in its header and in its source, and tracing may have blamed the other.
            places = {(error.path, error.line) for error in group}
            overlapping = (each for each in findings if f"`{cause.name}`" in each.title and places & places_of(each))
            known = next(filter(cause.is_reported_by, findings), None) or next(overlapping, None)
            if known:
                findings[findings.index(known)] = finding_for(checker, cause, group, texts, known)
            elif group := [error for error in group if not self._is_reported(error)]:
                findings.append(finding_for(checker, cause, group, texts, None))
        certain = {error for group in explained.values() for error in group}
        self.results.evidence += (
            replace(error, message=masked_message(error, texts))
            for error in errors
            if not (error in certain or self._is_reported(error) or self._lacks_dependency(checker, error))
        )

    def _lacks_dependency(self, checker: Checker, error: Diagnostic) -> bool:
        """Whether an import failed only because dependencies are not installed: the repository has no such module."""
        found = checker.missing_import and re.search(checker.missing_import, f"{error.rule} {error.message}")
        if not found:
            return False
        name = found["name"].replace(".", "/")
        paths = (*self.files.blobs, *(file.old_path for file in self.change.files))
        return not any(f"/{name}/" in f"/{path.rpartition('.')[0]}/" for path in paths)

    def _is_reported(self, error: Diagnostic) -> bool:
        structural = (finding for finding in self.results.findings if finding.source == "structure")
        return any((error.path, error.line) in places_of(finding) for finding in structural)
