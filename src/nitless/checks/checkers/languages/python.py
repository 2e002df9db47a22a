"""Python, through ty. It gets a configuration of ours and an empty environment, so it reads only the tree."""

import json
import posixpath
from collections import Counter
from pathlib import Path

from nitless.checks.checkers.checker import Checker, Command, ErrorPattern, Job, line_parser

_VERSION = "3.14"
_SOURCE_FOLDERS = ("src", "lib", "python")


def _find(_: str) -> Path | None:
    from ty import find_ty_bin

    try:
        return Path(find_ty_bin())
    except FileNotFoundError:
        return None


def _command(job: Job) -> Command:
    environment = job.scratch / "environment"
    (environment / f"lib/python{_VERSION}/site-packages").mkdir(parents=True)
    (environment / "bin").mkdir()
    (environment / "pyvenv.cfg").write_text(f"home = {environment / 'bin'}\n")
    roots = json.dumps([str(job.tree / root) for root in _import_roots(job)], ensure_ascii=False)
    config = job.scratch / "ty.toml"
    config.write_text(f'[environment]\nroot = {roots}\npython-platform = "all"\n', encoding="utf-8")
    for path in job.files:  # A script's inline metadata is configuration too, and can name other folders.
        file = job.tree / path
        if b"/// script" in (source := file.read_bytes()):
            file.write_bytes(source.replace(b"/// script", b"script"))
    options = ["--config-file", str(config), "--python", str(environment), "--python-version", _VERSION]
    options += ["--project", ".", "--no-respect-ignore-files", "--output-format", "concise", "--color", "never"]
    return Command([str(job.program), "check", *options, *(f"./{path}" for path in job.files)])


def _import_roots(job: Job) -> list[str]:
    """The project's own roots, then those of the repository's other packages whose names are unique."""
    packages = {posixpath.dirname(path) for path in job.paths if path.endswith("/__init__.py")}
    top = [posixpath.split(package) for package in sorted(packages) if posixpath.dirname(package) not in packages]
    # Any other folder may be a namespace package, whose modules must not hide top-level ones.
    top = [(root, name) for root, name in top if posixpath.basename(root).replace("-", "_") in (name, *_SOURCE_FOLDERS)]
    uses = Counter(name for _, name in top)
    ambiguous = {root for root, name in top if uses[name] > 1}
    own = [root for root in (posixpath.join(job.project, "src"), job.project) if root not in packages]
    roots = [*own, *(root for root, _ in top if root not in ambiguous), ""]
    return [root for root in dict.fromkeys(roots) if (job.tree / root).is_dir()][:100]


TY = Checker(
    name="ty",
    language="Python",
    family="python",
    find=_find,
    how_to_get="Install nitless again: ty comes with it.",
    checks=(".py",),
    reads=(".py", ".pyi"),
    project_files=("pyproject.toml", "setup.py"),
    max_files=200,
    command=_command,
    parse=line_parser(r"^(?P<path>.+?):(?P<line>\d+):(?P<column>\d+): error\[(?P<rule>[\w-]+)\] (?P<message>.*)"),
    # Python does not enforce annotations, so an error of type alone is never certain.
    errors=(
        ErrorPattern("missing", r"^\S+ (?!Unresolved).* has no (?:member|attribute) `(?P<name>\w+)`"),
        ErrorPattern(  # An attribute with no annotation has a type such as `Cart | Unknown`.
            "missing",
            r"^\S+ Attribute `(?P<name>\w+)` is not defined on `(?P<type>(?!None)\w+)`(?:, `None`)? in union"
            r" `(?:(?:(?P=type)|Unknown|None)(?: \| )?)+`",
        ),
        ErrorPattern("missing", r"^\S+ Name `(?P<name>\w+)` used when not defined"),
        ErrorPattern(
            "call",
            r"^(?:missing-argument|unknown-argument|too-many-positional\S*|parameter-already-assigned|positional-only\S*)"
            r" (?:.* (?:function|method|class|of|to) `(?P<name>[\w.]+)`(?::.*)?$)?",
        ),
        ErrorPattern("call", r"^\S*-callable Object of type `(?:bool|int|float|str|bytes|list|dict|set|tuple)\b"),
        ErrorPattern("unchecked", r"^(?:invalid-syntax|syntax-error|io|panic) "),
    ),
    probe=("nitless_probe.py", "def probe(value): ...\nprobe()\n"),
    missing_import=r"^\S+ Cannot resolve imported module `(?P<name>\w+)?",
    checks_fields=True,
    overrules_tracing=("missing", "call"),
    hidden_names=r"\bsetattr\(sys\.|\b(?:globals|locals|vars)\(\)|\bsys\.modules\[|\bexec\(",
    # A metaclass or a decorator from a dependency may add any member.
    hidden_members=r"\bmetaclass=(?!(?:abc\.)?ABCMeta)"
    r"|\n@(?!(?:\w+\.)?(?:dataclass|final)\b).*\n(?:[@ )].*\n){0,9}class ",
)
