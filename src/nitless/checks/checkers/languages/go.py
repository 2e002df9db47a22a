"""Go, through gopls. With a `go.mod` of ours and cgo off, it fetches nothing and starts no compiler."""

import json
import posixpath
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from nitless.analysis.scope import inheritance
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.checks.checkers.checker import Checker, Command, ErrorPattern, Job, line_parser, on_path
from nitless.core.text import ancestors

_MANIFESTS = ("go.mod", "go.work")
_MODULE = re.compile(r'^module\s+"?([\w.~/-]+)', re.MULTILINE)
_REPLACED = re.compile(r'^[^/\n][^\s]*(?:[ \t]+(?!//)\S+){0,2}[ \t]+=>[ \t]*"?(\.[^\s"]*)', re.MULTILINE)
_USED = re.compile(r'^[ \t]*(?:use[ \t]+)?"?([\w.][^\s"]*)"?[ \t\r]*(?://.*)?$', re.MULTILINE)
_LANGUAGE_VERSION = "1.23"
_FOR_ONE_PLATFORM = re.compile(
    r"_(?:aix|android|darwin|dragonfly|\w*bsd|illumos|ios|js|linux|plan9|solaris|was\w+|windows|zos"
    r"|386|\w*64\w*|arm|mips\w*|s390x)(?:_test)?\.go$"
)
_CONSTRAINT = re.compile(r'//(?:go:build| \+build) |(?:import)?\s*"C"')


def _find(path: str) -> Path | None:
    return on_path("gopls")(path) if shutil.which("go", path=path) else None


def _reduce_manifests(job: Job) -> None:
    """A `replace` can name a folder outside the tree, so only those that lead to another module in it are kept."""
    texts = {
        path: (job.tree / path).read_text("utf-8-sig", "replace")
        for path in job.paths
        if posixpath.basename(path) in _MANIFESTS
    }
    modules = {posixpath.dirname(path): text for path, text in texts.items() if path.endswith("go.mod")}
    names = {folder: found[1] for folder, text in modules.items() if (found := _MODULE.search(text))}
    siblings = _listed_folders(job.project, _REPLACED, modules.get(job.project, ""))
    for folder in ancestors(posixpath.join(job.project, "go.mod")):
        workspace = _listed_folders(folder, _USED, texts.get(posixpath.join(folder, "go.work"), ""))
        siblings |= workspace if job.project in workspace else set()
    for folder in {job.project, *modules}:
        rows = [f"module {names.get(folder, 'project')}", f"go {_LANGUAGE_VERSION}"]
        for other in sorted(siblings & names.keys() - {folder}) if folder == job.project else ():
            major = re.search(r"[/.](v\d+)$", names[other])
            rows += [f"require {names[other]} {major[1] if major else 'v0'}.0.0"]
            rows += [f"replace {names[other]} => {json.dumps(str(job.tree / other), ensure_ascii=False)}"]
        (job.tree / folder / "go.mod").write_text("\n".join(rows) + "\n", encoding="utf-8")


def _listed_folders(folder: str, pattern: re.Pattern[str], text: str) -> set[str]:
    paths = (posixpath.normpath(posixpath.join(folder, path)) for path in pattern.findall(text))
    return {"" if path == "." else path for path in paths}


def _command(job: Job) -> Command:
    _reduce_manifests(job)
    for config in (".config", "Library/Application Support"):
        (telemetry := job.scratch / config / "go/telemetry").mkdir(parents=True)
        (telemetry / "mode").write_text("off")
    env = {"GOPROXY": "off", "GOSUMDB": "off", "GOTOOLCHAIN": "local", "GOWORK": "off", "GOENV": "off"}
    env |= {"GOFLAGS": "-mod=mod -buildvcs=false", "CGO_ENABLED": "0", "GOPACKAGESDRIVER": "off"}
    env |= {"GOCACHE": str(job.cache / "build"), "GOPLSCACHE": str(job.cache / "gopls")}
    env |= {"GOGC": "off", "GOMEMLIMIT": "450MiB"}  # Collect garbage only near this size.
    client = [sys.executable, "-I", "-S", str(Path(__file__).with_name("gopls_client.py")), str(job.program)]
    return Command([*client, *(str(job.tree / path) for path in (job.project, *job.files))], env)


def _is_unconstrained(path: str, lines_above: Sequence[str]) -> bool:
    return not (_FOR_ONE_PLATFORM.search(path) or any(map(_CONSTRAINT.match, lines_above)))


def _sees_parents(code: HeadCode, symbol: ChangedSymbol) -> bool:
    """Whether gopls sees every embedded type that may supply the member.

    It assumes that a type from a missing dependency has no members. That matters only for an exported name.
    """

    def is_standard(path: str, name: str) -> bool:
        packages = set(re.findall(rf"(\w+)\.{re.escape(name)}\b", code.text(path)))
        modules = [found.module for found in code.imports(path) if found.local in packages]
        return bool(modules) and not any("." in module for module in modules)

    return not symbol.term[0].isupper() or inheritance.ancestors(code, symbol, is_standard) is not None


GOPLS = Checker(
    name="gopls",
    language="Go",
    family="go",
    find=_find,
    how_to_get="Run `nitless tools install`, or put go and gopls on the PATH.",
    checks=(".go",),
    reads=(".go", *_MANIFESTS),
    project_files=("go.mod",),
    max_files=40,
    command=_command,
    parse=line_parser(r"^(?P<path>/.+?):(?P<line>\d+):(?P<column>\d+): (?P<message>.*)"),
    errors=(
        ErrorPattern("missing", r"^ undefined: (?P<name>[\w.]+)"),
        ErrorPattern("missing", r"has no field or method (?P<name>\w+)"),
        ErrorPattern("missing", r"^ unknown field (?P<name>\w+)"),
        ErrorPattern("call", r"^ (?:not enough|too many) arguments in call to .*?\b(?P<name>\w+)$"),
        ErrorPattern("call", r"^ assignment mismatch: .*?\b(?P<name>\w+) returns \d"),
        ErrorPattern("type", r"\((?:missing|wrong type for) method (?P<name>\w+)\)"),
        ErrorPattern("type", r"^ cannot use (?!.*invalid type).* in argument to (?P<name>[\w.]+)"),
        ErrorPattern("unchecked", r"^ This file is ignored"),
    ),
    missing_import=r"^ could not import (?:\S*/)?(?P<name>\S+)",
    is_built=_is_unconstrained,
    sees_parents=_sees_parents,
    probe=("nitless_probe/probe.go", "package probe\n\nfunc probe(value int) { probe() }\n"),
)
