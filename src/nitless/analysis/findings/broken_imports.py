"""Imports of a file that the change deletes or moves."""

import posixpath
import re
from collections.abc import Iterator

from nitless.analysis.findings.wording import structural_finding
from nitless.analysis.languages.table import family_of
from nitless.analysis.paths import is_prose, is_sample
from nitless.analysis.syntax.imports import Import, namespace
from nitless.analysis.syntax.line_patterns import adds_dependency
from nitless.analysis.syntax.modules import is_module_of, module_name, module_path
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
            if imports_file(code, path, found, file.old_path) and _is_live(code, path, found)
        ]
        if sites and trace.added.isdisjoint((s.file, s.line) for s in sites) and not _is_replaced(code, change, file):
            what = f"moves it to `{file.path}`" if file.status == "renamed" else "deletes it"
            scenario = f"This line imports `{file.old_path}`, but the change {what}, so the import fails."
            cause = next((CodeLocation(file.path, line.old, "old") for line in file.changed_lines() if line.old), None)
            title = f"`{name}` {BROKEN_IMPORT_TITLE}"
            yield structural_finding(code, title, scenario, "Update or remove the import.", sites, cause)


def imports_file(code: HeadCode, importer: str, found: Import, target: str) -> bool:
    family, files = family_of(target), code.files.blobs
    if family == "c":
        return posixpath.normpath(posixpath.join(posixpath.dirname(importer), found.module)) == target
    if family == "jvm":
        return "." in found.module and target.endswith(f"/{found.module.replace('.', '/')}/{found.name}.java")
    if family == "python" and found.name and is_module_of(found.inner_module, importer, target, files):
        package = code.text(posixpath.join(posixpath.dirname(module_path(target)), "__init__.py"))
        return not re.search(rf"\b{re.escape(found.name)}\b|__getattr__|import \*|__path__", package)
    return family in ("python", "js") and is_module_of(found.module, importer, target, files)


def _is_live(code: HeadCode, path: str, found: Import) -> bool:
    """Whether the import is real code that must succeed: not in a string, a comment or a guarded block."""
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
    if family_of(old) == "jvm" and any(adds_dependency(path, text) for path, text in added):
        return True
    same_named = [path for path in code.files.blobs if name in path]
    match family_of(old):
        case "c":
            return any(posixpath.basename(path).startswith(name) for path in same_named)
        case "jvm":
            paths = {*same_named, *(other.path for other in change.files if other.path.endswith(".kt"))}
            packages = (namespace(code.text(p)) for p in paths if re.search(rf"\b{name}\b", code.text(p)))
            return any(old.endswith(f"/{package.replace('.', '/')}/{name}.java") for package in packages)
        case "python":
            module, tail = module_path(old), "/".join(old.split("/")[-2:])
            is_same_package = file.status == "renamed" and f"/{file.path}".endswith(f"/{tail}")
            return is_same_package or any(path.startswith((f"{module}.", f"{module}/")) for path in same_named)
        case _:
            same = re.compile(
                rf"{re.escape(module_path(old))}(?:(?:/index)?\.(?!test\.|spec\.|.*css$).*|/package\.json)"
            )
            return any(same.fullmatch(path) for path in same_named)
