"""The parts of the host that a bubblewrap sandbox sees, read-only: the system, and the toolchains on PATH.

Only known toolchains on PATH are mounted, since other folders often sit beside secrets (`~/.cargo/credentials.toml`).
"""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from nitless.config.folders import data_folder, user_config_file
from nitless.sandbox.base import SandboxError

PYTHON = Path(sys.executable).resolve()

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_HARMLESS_ETC = (
    *("alternatives", "ca-certificates", "crypto-policies", "fonts", "gai.conf", "java", "java-*", "ld.so.*"),
    *("localtime", "maven/logging", "maven/m2.conf", "mime.types", "os-release", "perl", "pki/ca-trust"),
    *("pki/tls/cert.pem", "pki/tls/certs", "protocols", "python3*", "services", "ssl/cert.pem", "ssl/certs"),
    "ssl/openssl.cnf",
)
_PRIVATE_IN_USR = ("/usr/etc", "/usr/src", "/usr/local/etc", "/usr/local/src", "/usr/local/var")
_TOOLCHAIN = re.compile(
    r""".*?/(?:
        \.(?:pyenv|rbenv|nodenv|goenv|asdf) | \.cargo/bin | \.bun/bin | \.sdkman/candidates
      | mise/installs | uv/python | hostedtoolcache | _work/_tool | nix/store | \.linuxbrew
    )(?=/|$)""",
    re.VERBOSE,
)
_PREFIX_MARKERS = ("pyvenv.cfg", "conda-meta", "include/node", "pkg/tool", "jmods")
_PREFIX_PARTS = (
    *("bin", "conf", "go.env", "include", "jmods", "lib", "lib64", "libexec", "pkg", "pyvenv.cfg", "release"),
    *("ssl/cacert.pem", "ssl/cert.pem", "VERSION"),
)
_VARIABLES = ("JAVA_HOME", "GOROOT", "DOTNET_ROOT", "PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN")


class HostMounts(Struct, frozen=True):
    """The host paths that are mounted read-only in a sandbox, and the variables that programs need to find them."""

    visible: tuple[Path, ...]
    hidden: tuple[Path, ...]  # Folders below `visible` that appear empty.
    env: dict[str, str]


def host_mounts(env: Mapping[str, str], tools: Sequence[str]) -> HostMounts:
    home = Path(env.get("HOME") or Path.home())
    configured = [_configured_tool(name, home) for name in tools]
    search = [folder / "bin" if (folder / "bin").is_dir() else folder for folder in configured]
    search += [Path(entry) for entry in (*env.get("PATH", "").split(":"), *_SYSTEM_PATH) if entry.startswith("/")]

    found = [*map(Path, _SYSTEM), *(path for name in _HARMLESS_ETC for path in Path("/etc").glob(name)), *configured]
    found += [path for folder in search for path in _toolchain(folder)]
    found += [*_toolchain(PYTHON.parent), PYTHON, Path(sys.base_prefix, "lib"), PYTHON.parent.parent / "lib"]
    variables = {name: env[name] for name in _VARIABLES if name in env}
    if _exists(rustup := Path(env.get("RUSTUP_HOME") or home / ".rustup")):
        found.append(rustup)
        variables["RUSTUP_HOME"] = str(rustup)

    visible = _outermost([path for path in found if _exists(path)])
    private = [*map(Path, _PRIVATE_IN_USR), home, Path.cwd(), data_folder(env), user_config_file().parent]
    hidden = [path for path in private if path not in visible and _within(path, visible) and _exists(path)]
    hidden = [path for path in hidden if not any(needed.is_relative_to(path) for needed in (PYTHON, *configured))]
    path = ":".join(dict.fromkeys(str(folder) for folder in search if _within(folder, visible)))
    return HostMounts(visible, _outermost(hidden), variables | {"PATH": path})


def _toolchain(folder: Path) -> Iterator[Path]:
    if known := _TOOLCHAIN.match(str(folder)):
        yield Path(known[0])
    elif folder.name == "bin" and any(_exists(folder.parent / mark) for mark in _PREFIX_MARKERS):
        yield from (folder.parent / part for part in _PREFIX_PARTS)
        if _exists(folder.parent / "pkg/tool"):  # Go compiles its library from source.
            yield folder.parent / "src"
        if _exists(python := folder / "python") and (real := python.resolve().parent) != folder:
            yield from _toolchain(real)  # A virtual environment links to its interpreter.


def _configured_tool(name: str, home: Path) -> Path:
    folder = home / name.removeprefix("~/") if name.startswith("~/") else Path(name)
    if not folder.is_absolute() or not _exists(folder):
        raise SandboxError(f"sandbox_tools names {name}, which is not there. Give the full path of a folder.")
    if home.resolve().is_relative_to(folder.resolve()):
        raise SandboxError(f"sandbox_tools names {name}, which holds your home folder. Name only the tool's own.")
    return folder


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except PermissionError:  # PATH often names another user's folders.
        return False


def _within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


def _outermost(paths: Sequence[Path]) -> tuple[Path, ...]:
    kept: list[Path] = []
    for path in sorted(paths):
        if not _within(path, kept[-1:]):
            kept.append(path)
    return tuple(kept)
