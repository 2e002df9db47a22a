"""Real programs that tests need, fetched from conda-forge into a cache on first use."""

import asyncio
import functools
import os
import re
import socket
import tempfile
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock

IS_ROOT = os.geteuid() == 0
# Servers that refuse root run as `nobody`, who cannot enter root's home.
CACHE = Path(tempfile.gettempdir(), "nitless-tests-root") if IS_ROOT else platformdirs.user_cache_path("nitless-tests")
UNPRIVILEGED = {"user": 65534, "group": 65534, "extra_groups": []} if IS_ROOT else {}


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


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@functools.cache
def _install(spec):
    from concurrent.futures import ThreadPoolExecutor

    prefix = cache_folder() / re.sub(r"\W+", "-", spec)
    with FileLock(f"{prefix}.lock"), ThreadPoolExecutor(1) as thread:  # The caller may be inside an event loop.
        if not (prefix / "ready").exists():
            if problem := thread.submit(asyncio.run, _download(spec, prefix)).exception():
                return prefix, problem
            (prefix / "ready").touch()
    return prefix, None


async def _download(spec, prefix):
    import rattler

    gateway = rattler.Gateway(cache_dir=CACHE / "index")
    virtual = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [spec], gateway=gateway, virtual_packages=virtual)
    await rattler.install(records, target_prefix=prefix, cache_dir=CACHE / "packages", show_progress=False)
