"""Imports of a file that the change deletes or moves."""

import re
from collections.abc import Iterator

from nitless.analysis.findings.wording import structural_finding
from nitless.analysis.languages.modules import Import
from nitless.analysis.languages.table import adds_dependency, family_of, language_of, modules_of
from nitless.analysis.paths import is_prose, is_sample
from nitless.analysis.syntax.modules import module_name
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.trace import Trace, is_moved_or_deleted
from nitless.core.change import Change, FileDiff
from nitless.core.finding import CodeLocation, Finding

BROKEN_IMPORT_TITLE = "is gone but is still imported"
_MAX_FILES_GONE = 200
_MAX_IMPORTERS = 200


def broken_imports(code: HeadCode, change: Change, trace: Trace) -> Iterator[Finding]:
    gone = [file for file in change.files if is_moved_or_deleted(file) and not is_sample(file.old_path)]
    for file in gone[:_MAX_FILES_GONE]:
        name, family = module_name(file.old_path), family_of(file.old_path)
        hits = (hit for hit in trace.hits(name) if family_of(hit.path) == family and not is_sample(hit.path))
        paths = list(dict.fromkeys(hit.path for hit in hits))[:_MAX_IMPORTERS]
        code.load(paths)
        sites = [
            CodeLocation(path, found.line)
            for path in sorted(paths)
            for found in code.imports(path)
            if modules_of(file.old_path).imports_file(code, path, found, file.old_path)
            and _must_succeed(code, path, found)
        ]
        if sites and trace.added.isdisjoint((s.file, s.line) for s in sites) and not _is_replaced(code, change, file):
            what = f"moves it to `{file.path}`" if file.status == "renamed" else "deletes it"
            scenario = f"This line imports `{file.old_path}`, but the change {what}, so the import fails."
            cause = next((CodeLocation(file.path, line.old, "old") for line in file.changed_lines() if line.old), None)
            title = f"`{name}` {BROKEN_IMPORT_TITLE}"
            yield structural_finding(code, title, scenario, "Update or remove the import.", sites, cause)


def _must_succeed(code: HeadCode, path: str, found: Import) -> bool:
    """Whether the import is real code: not in a string, a comment or a guarded block."""
    keyword = re.search(r"#?\w+", code.lines(path)[found.line - 1])
    uses = code.references(path, keyword[0]) if keyword else []
    return any(use.line == found.line and use.role not in ("text", "comment") and not use.guarded for use in uses)


def _is_replaced(code: HeadCode, change: Change, file: FileDiff) -> bool:
    """Whether another file may now satisfy the same import, or the build may generate or alias this one."""
    old, name = file.old_path, module_name(file.old_path)
    builds = (other for other in change.files if not is_prose(other.path) and family_of(other.path) != family_of(old))
    if any(name in line.text for other in builds for line in other.changed_lines() if line.new):
        return True
    added = ((other.path, line.text) for other in change.files for line in other.changed_lines() if line.new)
    language = language_of(old)
    if language and language.scope == "package" and any(adds_dependency(path, text) for path, text in added):
        return True
    same_named = [path for path in code.paths if name in path]
    # In such a language, a file of any name may declare the imported type.
    if language and language.scope == "package":
        same_named += (other.path for other in change.files if family_of(other.path) == language.family)
    return code.is_untracked(old) or modules_of(old).is_replaced(code, old, file.path, same_named)
