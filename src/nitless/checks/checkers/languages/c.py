"""C and C++, through gcc or clang with `-fsyntax-only`."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from nitless.checks.checkers.checker import DECLARATION, Checker, Command, ErrorPattern, Job, line_parser, on_path
from nitless.git.repo import is_inside

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".inc", ".def")
_CPP_SOURCES = (".cc", ".cpp", ".cxx")
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([\w./+-]{1,200}\.\w{1,20})[">]', re.MULTILINE)
_C_ERRORS = ("-Werror=implicit-function-declaration", "-Werror=int-conversion")  # As in gcc 14.
_MAX_FOLDERS = 200
_MAX_STUBS = 3000
_PLACE = r"(?P<path>\S.*?):(?P<line>\d+):(?P<column>\d+): "
_read_errors = line_parser(rf"^{_PLACE}(?:fatal )?error: (?P<message>.*)")
# The error is at the definition, and a note gives the prototype that was left behind.
_read_prototypes = line_parser(
    r": error: (?P<message>conflicting types for '\w+').*\n(?:(?:In file included| +) from .*\n)*"
    rf"{_PLACE}note: previous (?P<rule>{DECLARATION})"
)


def _command(job: Job) -> Command:
    compiler = job.program.resolve()
    if "clang" in compiler.name:
        options = ["-ferror-limit=0", "-fno-caret-diagnostics"]
    else:
        options = ["-ftrack-macro-expansion=0", "-fno-diagnostics-show-caret"]
    options += ["-std=gnu++20"] if job.files[0].endswith(_CPP_SOURCES) else _C_ERRORS
    folders = dict.fromkeys(posixpath.dirname(path) for path in job.paths if path.endswith(_HEADERS))
    for folder in list(folders)[:_MAX_FOLDERS]:
        # Only a public folder may come before the system's headers: `compat/string.h` must not hide <string.h>.
        public = re.match(r"(?:.*/)?include(?=/|$)", folder)
        options += ["-I", f"./{public[0]}"] if public else []
        options += ["-idirafter", f"./{folder}"]
    options += ["-iquote", ".", "-idirafter", "src", "-idirafter", str(_write_stubs(job))]
    prefixes = {compiler.parent.parent, Path("/usr"), Path("/usr/local")}
    readable = [
        path for prefix in prefixes for name in ("bin", "include", "lib*", "*-linux-*") for path in prefix.glob(name)
    ]
    args = [str(job.program), "-fsyntax-only", "-D_GNU_SOURCE", *options, *(f"./{path}" for path in job.files)]
    return Command(args, readable=readable)


def _write_stubs(job: Job) -> Path:
    """An empty file for each included name, searched last. A compiler stops at a header that it cannot find."""
    stubs = job.scratch / "stubs"
    for name in sorted(set(_included_names(job)))[:_MAX_STUBS]:
        if is_inside(name) and not any(parent.is_file() for parent in (stubs / name).parents):
            (stubs / name).parent.mkdir(parents=True, exist_ok=True)
            (stubs / name).touch()
    return stubs


def _included_names(job: Job) -> Iterator[str]:
    for path in (*job.files, *(path for path in job.paths if path.endswith(_HEADERS))):
        yield from (name.decode() for name in _INCLUDE.findall((job.tree / path).read_bytes()))


def _is_unconditional(_: str, lines_above: Sequence[str]) -> bool:
    directives = [found[1] for line in lines_above if (found := re.match(r"\s*#\s*(if|endif|line)", line))]
    is_renumbered = "line" in directives  # Its errors are then reported at another place.
    return directives.count("if") == directives.count("endif") and not is_renumbered


C_COMPILER = Checker(
    name="cc",
    language="C",
    family="c",
    find=on_path("gcc", "clang"),
    how_to_get="Put gcc or clang on the PATH.",
    checks=(".c",),
    reads=(".c", *_HEADERS),
    max_files=20,
    command=_command,
    parse=lambda output: [*_read_errors(output), *_read_prototypes(output)],
    errors=(
        ErrorPattern("missing", r"(?:declaration of function|undeclared (?:function|identifier)) '(?P<name>\w+)'"),
        ErrorPattern("missing", r"no member named '(?P<name>\w+)'"),
        ErrorPattern("missing", r"'(?P<name>\w+)' (?:undeclared|was not declared|is not a member of)"),
        ErrorPattern("call", r"too (?:few|many) arguments to function '(?:[^'(]*?\b(?P<name>\w+)[('])?"),
        ErrorPattern("call", r"too (?:few|many) arguments (?:provided )?to function"),
        ErrorPattern("call", r"macro ['\"](?P<name>\w+)['\"] (?:requires|passed) \d"),
        ErrorPattern("call", r"no matching (?:member )?function for call to '[^'(]*?\b(?P<name>\w+)[(']"),
        ErrorPattern("type", r"conflicting types for '(?P<name>\w+)'"),
        ErrorPattern("type", r"(?:passing|incompatible type for) argument \d+ of '(?P<name>\w+)'"),
        ErrorPattern("type", r"^ (?:could not convert|cannot convert|invalid conversion|invalid initialization of) "),
        ErrorPattern("unknown type", r"unknown type name|does not name a type|has not been declared"),
        ErrorPattern("unchecked", r"No such file or directory|file not found|Permission denied"),
    ),
    follow_on=r"unknown type|undeclared|declaration of function|not (?:been )?declared|not name a|for member",
    overrules_tracing=("missing",),  # A call may fit a stale prototype.
    is_built=_is_unconditional,
    probe=("nitless_probe.c", "void probe(int value) { probe(); }\n"),
    needs_confinement=True,
)
CPP_COMPILER = replace(
    C_COMPILER,
    name="c++",
    language="C++",
    find=on_path("g++", "clang++"),
    how_to_get="Put g++ or clang++ on the PATH.",
    checks=_CPP_SOURCES,
    reads=(*_CPP_SOURCES, *_HEADERS),
    max_files=12,
    overrules_tracing=(),  # A C++ compiler checks little inside a template.
    probe=("nitless_probe.cc", C_COMPILER.probe[1]),
)
