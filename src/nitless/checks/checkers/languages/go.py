"""Go, through gopls. With a `go.mod` of ours and cgo off, it fetches nothing and starts no compiler."""

import re
import shutil
from pathlib import Path

from nitless.checks.checkers.checker import Checker, Command, ErrorPattern, Job, line_parser, on_path

_MODULE = re.compile(r'^module\s+"?([\w.~/-]+)', re.MULTILINE)
_LANGUAGE_VERSION = "1.23"


def _find(path: str) -> Path | None:
    return on_path("gopls")(path) if shutil.which("go", path=path) else None


def _reduce_to_name(manifest: Path) -> None:
    module = _MODULE.search(manifest.read_text("utf-8-sig", "replace")) if manifest.is_file() else None
    manifest.write_text(f"module {module[1] if module else 'project'}\n\ngo {_LANGUAGE_VERSION}\n")


def _command(job: Job) -> Command:
    # gopls loads the module nearest to each file, and a `replace` in any of them can name a folder outside the tree.
    others = (job.tree / path for path in job.paths if Path(path).name == "go.mod")
    for manifest in {job.tree / job.project / "go.mod", *others}:
        _reduce_to_name(manifest)
    for config in (".config", "Library/Application Support"):
        (telemetry := job.scratch / config / "go/telemetry").mkdir(parents=True)
        (telemetry / "mode").write_text("off")
    env = {"GOPROXY": "off", "GOSUMDB": "off", "GOTOOLCHAIN": "local", "GOWORK": "off", "GOENV": "off"}
    env |= {"GOFLAGS": "-mod=mod -buildvcs=false", "CGO_ENABLED": "0", "GOPACKAGESDRIVER": "off"}
    env |= {"GOMEMLIMIT": "1200MiB", "GOCACHE": str(job.cache / "build"), "GOPLSCACHE": str(job.cache / "gopls")}
    return Command([str(job.program), "check", *(f"./{path}" for path in job.files)], env)


GOPLS = Checker(
    name="gopls",
    language="Go",
    family="go",
    find=_find,
    how_to_get="Run `nitless tools install`, or put go and gopls on the PATH.",
    checks=(".go",),
    reads=(".go", "go.mod"),
    project_files=("go.mod",),
    max_files=40,
    command=_command,
    parse=line_parser(r"^(?P<path>/.+?):(?P<line>\d+)(?::(?P<column>\d+))?(?:-[\d:]+)?: (?P<message>.*)"),
    errors=(
        ErrorPattern("missing", r"^ undefined: (?P<name>[\w.]+)"),
        ErrorPattern("missing", r"has no field or method (?P<name>\w+)"),
        ErrorPattern("missing", r"^ unknown field (?P<name>\w+)"),
        ErrorPattern("call", r"^ (?:not enough|too many) arguments in call to .*?(?P<name>\w+)$"),
        ErrorPattern("call", r"^ assignment mismatch: .*?(?P<name>\w+) returns \d"),
        ErrorPattern("type", r"\((?:missing|wrong type for) method (?P<name>\w+)\)"),
        ErrorPattern("type", r"^ cannot use (?!.*invalid type).* in argument to (?P<name>[\w.]+)"),
        ErrorPattern("unchecked", r"^ (?:No packages found|This file is ignored|expected )"),
    ),
    missing_import=r"^ could not import (?:\S*/)?(?P<name>\S+)",
    probe=("nitless_probe/probe.go", "package probe\n\nfunc probe(value int) { probe() }\n"),
)
