"""TypeScript and JavaScript, through TypeScript 7.

It stops at an option that it has dropped, so it gets a configuration of ours, with only what resolves modules.
"""

import json
import posixpath
import re
from itertools import chain
from pathlib import Path
from typing import Any

from nitless.checks.checkers.checker import Checker, Command, ErrorPattern, Job, line_parser, on_path
from nitless.core.text import ancestors

_TYPED = (".ts", ".tsx", ".mts", ".cts")
_SOURCES = (*_TYPED, ".js", ".jsx", ".mjs", ".cjs")
_KEPT_FLAGS = ("strict", "strictNullChecks", "strictFunctionTypes", "noImplicitAny", "experimentalDecorators")
_OPTIONS = {
    "noEmit": True,
    "allowJs": True,
    "checkJs": True,
    "skipLibCheck": True,
    "strict": False,
    "target": "esnext",
    "module": "preserve",
    "moduleResolution": "bundler",
    "allowImportingTsExtensions": True,
    "jsx": "preserve",
    "types": [],
}
_COMMENT_OR_LAST_COMMA = re.compile(r'("(?>[^"\\\n]|\\.)*+"?)|//.*|/\*(?s:.*?)(?:\*/|\Z)|,(?=\s*+[}\]])')
_NUMBER = re.compile(r"\d\S*")
_MAX_EXTENDS = 5


def _find(path: str) -> Path | None:
    """The native program. npm's `tsc` is a script that starts it, and before version 7 there is none."""
    found = on_path("tsc")(path)
    if found is None:
        return None
    package = found.resolve().parent.parent
    if (package / "lib/tsc").is_file():
        return package / "lib/tsc"
    pattern = "@typescript/typescript-*/lib/tsc"
    return next(chain(package.glob(f"node_modules/{pattern}"), package.parent.glob(pattern)), None)


def _command(job: Job) -> Command:
    options = _project_options(job, posixpath.join(job.project, "tsconfig.json"), _MAX_EXTENDS)
    base = options.get("baseUrl", options.get("pathsFolder", ""))
    paths = _workspace_packages(job) | ({"*": [f"{job.tree / base}/*"]} if "baseUrl" in options else {})
    for alias, targets in options.get("paths", {}).items():
        if isinstance(targets, list) and targets and alias.count("*") < 2:
            paths[alias] = [posixpath.normpath(job.tree / base / str(target)) for target in targets]
    flags = {name: options[name] for name in _KEPT_FLAGS if isinstance(options.get(name), bool)}
    ambient = [path for path in job.paths if path.endswith(".d.ts") and Path(path).is_relative_to(job.project)]
    files = [str(job.tree / path) for path in dict.fromkeys((*job.files, *ambient[:50]))]
    config = job.scratch / "tsconfig.json"
    config.write_text(json.dumps({"compilerOptions": _OPTIONS | flags | {"paths": paths}, "files": files}))
    args = [str(job.program), "--project", str(config), "--pretty", "false", "--checkers", "1"]
    return Command(args, readable=[job.program.parent])


def _project_options(job: Job, path: str, depth: int) -> dict[str, Any]:
    """A tsconfig's options over those that it extends. `baseUrl` and `pathsFolder` are relative to the tree."""
    config, folder = _read_json(job, path), posixpath.dirname(path)
    parents = config.get("extends")
    options: dict[str, Any] = {}
    for parent in (parents[:3] if isinstance(parents, list) else [parents]) if depth else ():
        if isinstance(parent, str):
            target = posixpath.normpath(posixpath.join(folder, parent.removesuffix(".json") + ".json"))
            options |= _project_options(job, target, depth - 1)
    if isinstance(own := config.get("compilerOptions"), dict):
        options |= {name: own[name] for name in _KEPT_FLAGS if name in own}
        if isinstance(own.get("baseUrl"), str):
            options["baseUrl"] = posixpath.join(folder, own["baseUrl"])
        if isinstance(own.get("paths"), dict):
            options |= {"paths": own["paths"], "pathsFolder": folder}
    return options


def _workspace_packages(job: Job) -> dict[str, list[str]]:
    """Aliases from the names of the repository's own packages to their source, since nothing is built."""
    paths = (path for path in job.paths if posixpath.basename(path) == "package.json")
    packages = {posixpath.dirname(path): _read_json(job, path) for path in paths}
    has_workspaces = "lerna.json" in job.paths or any("workspaces" in package for package in packages.values())
    users = {next((folder for folder in ancestors(path) if folder in packages), None) for path in job.files}
    versions = [pair for folder in users if folder is not None for pair in _dependencies(packages[folder])]
    aliases: dict[str, list[str]] = {}
    for folder, package in packages.items():
        name = package.get("name")
        # A dependency on a numbered version means a published release, unless a workspace has exactly that version.
        numbers = {found[0] for each, version in versions if each == name and (found := _NUMBER.search(version))}
        if isinstance(name, str) and "*" not in name and numbers <= {has_workspaces and str(package.get("version"))}:
            source = job.tree / folder / "src"
            aliases |= {name: [f"{source}/index"], f"{name}/*": [f"{source}/*"]}
    return aliases


def _dependencies(package: dict[str, Any]) -> list[tuple[str, str]]:
    """The names and versions, without those that are taken from a folder."""
    groups = (group for key in ("dependencies", "devDependencies") if isinstance(group := package.get(key), dict))
    return [(name, str(version)) for group in groups for name, version in group.items() if ":" not in str(version)]


def _read_json(job: Job, path: str) -> dict[str, Any]:
    """JSON with comments. Empty for a file that is not in the tree, or not an object."""
    if path not in job.paths:
        return {}
    text = (job.tree / path).read_text("utf-8-sig", "replace")
    for _ in range(2):  # Twice, since a trailing comma shows only once a comment after it is removed.
        text = _COMMENT_OR_LAST_COMMA.sub(lambda found: found[1] or "", text)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


TSC = Checker(
    name="tsc",
    language="TypeScript and JavaScript",
    family="js",
    find=_find,
    how_to_get="Run `nitless tools install`, or put TypeScript 7 on the PATH.",
    checks=_SOURCES,
    reads=(*_SOURCES, ".json"),
    project_files=("tsconfig.json",),
    max_files=200,
    command=_command,
    parse=line_parser(r"^(?P<path>\S.*?)\((?P<line>\d+),(?P<column>\d+)\): error (?P<rule>TS\d+): (?P<message>.*)"),
    # JavaScript runs with any arguments and properties, so there only a missing export is certain.
    errors=(
        ErrorPattern("missing", r"^TS(?:2305|2724|2614|2694) .*? has no exported member (?:named )?'(?P<name>[\w$]+)'"),
        ErrorPattern("missing", r"^TS24(?:59|60) .*? declares '(?P<name>[\w$]+)' locally"),
        ErrorPattern("missing", r"^TS(?:2339|2551|2304|2552) (?:Property|Cannot find name) '(?P<name>[\w$]+)'", _TYPED),
        ErrorPattern("missing", r"^TS(?:2353|2561) .*? '(?P<name>[\w$]+)' does not exist", _TYPED),
        ErrorPattern("missing", r"^TS411[37] ", _TYPED),  # It overrides a member that is gone.
        ErrorPattern("call", r"^TS(?:2554|2555|2575|2558) ", _TYPED),
        ErrorPattern("unknown type", r"^TS(?:2345|2769|2559|27[34]\d) .*\b(?:unknown|never)\b"),
        ErrorPattern("type", r"^TS(?:2741|2416) Property '(?P<name>[\w$]+)'", _TYPED),
        ErrorPattern("type", r"^TS2515 .*? abstract member '?(?P<name>[\w$]+)", _TYPED),
        ErrorPattern("type", r"^TS(?:2345|2769|2353|2559|2739|2740) ", _TYPED),
    ),
    probe=("nitless_probe.ts", "export function probe(value: number) {}\nprobe();\n"),
    missing_import=r"^TS(?:2307|2580|2591|2875|2882) [^']*'(?P<name>@?\w[^'/]*)?",
    follow_on=r"Do you need to install",
    overrules_tracing=("missing", "call"),
    hidden_members=r"\bdeclare (?:global|module)\b",  # It adds to a type that a dependency may define.
    checks_fields=True,
    needs_confinement=True,
)
