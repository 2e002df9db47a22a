"""Real programs that tests need, fetched from conda-forge into a cache on first use."""

import asyncio
import functools
import itertools
import os
import re
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock, Timeout

IS_ROOT = os.geteuid() == 0
# Servers that refuse root run as `nobody`, who cannot enter root's home.
CACHE = Path(tempfile.gettempdir(), "nitless-tests-root") if IS_ROOT else platformdirs.user_cache_path("nitless-tests")
UNPRIVILEGED = {"user": 65534, "group": 65534, "extra_groups": []} if IS_ROOT else {}
# Below the ports that the system gives to connections and to servers on port 0.
PORTS, PORTS_PER_PROCESS = range(20_000, 32_000), 200
# For an httpx client on loopback with no TLS. Loading the authorities takes longer than its requests.
PLAIN_HTTP = {"trust_env": False, "verify": False}


def conda_prefix(spec):
    """The folder that holds a package, such as `gitea=1.25`. Skips the test if it cannot be had."""
    prefix, problem = _install(spec)
    if problem:
        pytest.skip(f"{spec} could not be installed: {problem}")
    return prefix


def cache_folder():
    CACHE.mkdir(mode=0o755, parents=True, exist_ok=True)
    assert CACHE.lstat().st_uid == os.geteuid(), f"{CACHE} belongs to someone else; remove it"
    return CACHE


def memory_folder():
    """Git and databases are faster there. None if it is missing, small or closed to scripts, as in containers."""
    with suppress(OSError):
        disk = os.statvfs("/dev/shm")
        if disk.f_bavail * disk.f_frsize > 4 * 2**30 and not disk.f_flag & os.ST_NOEXEC:
            return "/dev/shm"
    return None


def free_port():
    """A port that neither the system nor another test process will take, even while its server is down."""
    for port in itertools.islice(_own_ports(), PORTS_PER_PROCESS):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("all the ports of this process are in use")


@functools.cache
def _own_ports():
    """Cycles through a block of ports, which stays locked until this process ends."""
    for first in PORTS[::PORTS_PER_PROCESS]:
        with suppress(Timeout), FileLock(cache_folder() / f"ports-{first}.lock", timeout=0, thread_local=False):
            yield from itertools.cycle(range(first, first + PORTS_PER_PROCESS))


def download_problem(download):
    """Calls `download` up to three times, since a registry fails now and then. Gives the last error, or None."""
    with ThreadPoolExecutor(1) as thread:  # The caller may be inside an event loop.
        for pause in (0, 2, 10):
            time.sleep(pause)
            if not (problem := thread.submit(download).exception()):
                break
    return problem


@functools.cache
def _install(spec):
    prefix = cache_folder() / re.sub(r"\W+", "-", spec)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "ready").exists():
            if problem := download_problem(lambda: asyncio.run(_download(spec, prefix))):
                return prefix, problem
            (prefix / "ready").touch()
    return prefix, None


async def _download(spec, prefix):
    import rattler

    gateway = rattler.Gateway(cache_dir=CACHE / "index")
    virtual = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [spec], gateway=gateway, virtual_packages=virtual)
    await rattler.install(records, target_prefix=prefix, cache_dir=CACHE / "packages", show_progress=False)
