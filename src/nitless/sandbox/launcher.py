"""The command line that starts a bubblewrap sandbox."""

import contextlib
import functools
import os
import shutil
import socket
import stat
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from nitless.config.settings import Settings
from nitless.sandbox.base import BIN, HOME, MB, REPO, ROOT, USER_ID
from nitless.sandbox.host_mounts import PYTHON, HostMounts

WRITABLE = (ROOT, "/tmp", "/dev/shm")
# Podman's seccomp profile forbids setting a host name, so there a sandbox keeps that of the container.
_IN_PODMAN = Path("/run/.containerenv").exists()
_HOSTNAME = socket.gethostname() if _IN_PODMAN else "sandbox"
ETC_FILES = {
    "/etc/passwd": f"sandbox:x:{USER_ID}:{USER_ID}::{HOME}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    "/etc/group": f"sandbox:x:{USER_ID}:\nnogroup:x:65534:\n",
    "/etc/hosts": f"127.0.0.1 localhost {_HOSTNAME}\n::1 localhost\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}

_BECOME_NOBODY = "import os,sys;os.setgroups([]);os.setgid(65534);os.setuid(65534);os.execv(sys.argv[1],sys.argv[1:])"
_HEADROOM = 1.25  # The cgroup's limit is higher, so that the MemoryMeter acts first and the sandbox survives.


def bwrap_options(mounts: HostMounts, settings: Settings, etc: Mapping[str, int], seccomp: int) -> list[str]:
    options = ["--unshare-all", "--unshare-user", "--as-pid-1", "--die-with-parent", "--new-session"]
    options += ["--disable-userns", "--cap-drop", "ALL", "--seccomp", str(seccomp)]
    options += ["--uid", str(USER_ID), "--gid", str(USER_ID), "--clearenv"]
    options += [] if _IN_PODMAN else ["--hostname", _HOSTNAME]
    options += ["--proc", "/proc", "--dev", "/dev"]
    # /dev/full also reads as zeros, but cannot be mapped to get shared memory.
    options += ["--dev-bind", "/dev/full", "/dev/zero"]
    size = min(settings.sandbox_disk_mb, settings.sandbox_memory_mb) * MB
    for folder in WRITABLE:
        options += ["--size", str(size), "--tmpfs", folder]
    for folder in (REPO, HOME, BIN):
        options += ["--dir", folder]
    for path in mounts.visible:
        is_alias = path.parent == Path("/") and path.is_symlink() and path.resolve().is_relative_to("/usr")
        options += ["--symlink", str(path.readlink())] if is_alias else ["--ro-bind", str(path)]
        options.append(str(path))
    for path in mounts.hidden:
        mounted_parents = [parent for parent in path.parents if any(map(parent.is_relative_to, mounts.visible))]
        # Under root, skip a folder inside a private one: `nobody` cannot reach it anyway.
        if os.geteuid() != 0 or not any(map(_is_private, mounted_parents)):
            options += ["--tmpfs", str(path), "--remount-ro", str(path)]
    for name, fd in etc.items():
        options += ["--perms", "0644", "--file", str(fd), name]
    for name, value in (mounts.env | {"HOME": HOME}).items():
        options += ["--setenv", name, value]
    return [*options, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", ROOT]


def unprivileged(bwrap: Path, needed: Iterable[Path]) -> list[str]:
    """Root's sandbox would own root's files and be exempt from the process limit, so root launches as `nobody`."""
    if os.geteuid() != 0:
        return []
    become_nobody = [str(PYTHON), "-I", "-S", "-c", _BECOME_NOBODY]
    blocked = {path: private_folder for path in needed if (private_folder := _private_ancestor(path))}
    if not blocked:
        return become_nobody
    # `nobody` cannot reach a toolchain in root's home. An outer bwrap mounts it again below readable folders.
    stage = [str(bwrap), "--die-with-parent", "--dev-bind", "/", "/"]
    for private_folder in sorted(set(blocked.values())):
        stage += ["--tmpfs", str(private_folder)]
    for path in blocked:
        stage += ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]
    return [*stage, *become_nobody]


def in_cgroup(settings: Settings, env: Mapping[str, str]) -> list[str]:
    """A systemd scope with hard limits, where systemd grants one. `env -i` drops what systemd-run needed."""
    program = shutil.which("systemd-run", path=env.get("PATH"))
    if not program or not Path("/run/systemd/system").is_dir():
        return []
    runtime = f"XDG_RUNTIME_DIR={env.get('XDG_RUNTIME_DIR', '')}"
    scope = ["/usr/bin/env", runtime, program, "--user" if os.geteuid() else "--system", "--scope", "--quiet"]
    scope += ["--collect", f"--property=MemoryMax={int(settings.sandbox_memory_mb * MB * _HEADROOM)}"]
    scope += ["--property=MemorySwapMax=0", f"--property=TasksMax={settings.sandbox_processes + 8}"]
    scope += ["/usr/bin/env", "-i"]
    return scope if _succeeds((*scope, "true")) else []


@functools.cache
def _succeeds(argv: tuple[str, ...]) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        return subprocess.run(argv, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).returncode == 0
    return False


def _private_ancestor(path: Path) -> Path | None:
    return next(filter(_is_private, reversed(path.parents)), None)


def _is_private(folder: Path) -> bool:
    return not folder.stat().st_mode & stat.S_IXOTH
