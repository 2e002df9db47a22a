"""Java, through javac. With no class path and no annotation processors, it reads only the tree and runs none of it."""

import os
import posixpath
import re

from nitless.checks.checkers.checker import Checker, Command, ErrorPattern, Job, line_parser, on_path

_PACKAGE = re.compile(r"^\s*+package\s+([\w.]+)\s*;", re.MULTILINE)
_OPTIONS = (
    *("-J-Xmx512m", "-J-XX:+UseSerialGC", "-J-XX:TieredStopAtLevel=1", "-J-XX:-UsePerfData"),
    *("-proc:none", "-implicit:none", "-nowarn", "-encoding", "UTF-8", "-Xmaxerrs", "100000", "-J-Duser.language=en"),
    # Check the bodies of methods even though imports are missing, and write no classes.
    *("-XDshould-stop.ifError=FLOW", "-XDshould-stop.ifNoError=FLOW"),
    # One line for each error: its file, line, column, code and message.
    *("-XDdiags.layout=%f:%l:%c: %p%m", "-XDdiags.formatterOptions=-source", "-Xdiags:verbose"),
)


def _command(job: Job) -> Command:
    roots = os.pathsep.join(f"./{root}" for root in _source_roots(job) if os.pathsep not in root)
    options = [*_OPTIONS, "-classpath", str(job.scratch), "-d", str(job.scratch), "-sourcepath", roots]
    return Command([str(job.program), *options, *(f"./{path}" for path in job.files)])


def _source_roots(job: Job) -> list[str]:
    """The folders that hold packages, the project's own first."""
    roots = []
    for folder, path in {posixpath.dirname(path): path for path in job.paths}.items():
        package = _PACKAGE.search((job.tree / path).read_text("utf-8-sig", "replace"))
        roots.append(folder.removesuffix(package[1].replace(".", "/")) if package else folder)
    return sorted(dict.fromkeys(roots), key=lambda root: not root.startswith(job.project))


JAVAC = Checker(
    name="javac",
    language="Java",
    family="jvm",
    find=on_path("javac"),
    how_to_get="Put a JDK's javac on the PATH.",
    checks=(".java",),
    reads=(".java",),
    project_files=("pom.xml", "build.gradle", "build.gradle.kts"),
    max_files=100,
    command=_command,
    parse=line_parser(r"^(?P<path>\S.*?):(?P<line>\d+):(?P<column>\d+): error: (?P<message>.*(?:\n +symbol: .*)?)"),
    errors=(
        ErrorPattern("missing", r"cannot find symbol\s+symbol:\s+\w+ (?P<name>\w+)"),
        ErrorPattern("call", r"(?:method|constructor) (?P<name>\w+) in .* cannot be applied"),
        ErrorPattern("call", r"no suitable (?:method|constructor) found for (?P<name>\w+)"),
        ErrorPattern("type", r"does not override abstract method (?:<.*?>)?(?P<name>\w+)\("),
    ),
    probe=("NitlessProbe.java", "class NitlessProbe { void probe(int value) { probe(); } }\n"),
    missing_import=r"^ package (?P<name>\w+(?:\.\w+)?)\S* does not exist",
    follow_on=r"cannot find symbol|does not override or implement|does not exist|static import only|cannot access",
    hidden_members=r"\blombok\b",
)
