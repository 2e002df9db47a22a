"""Fetch pinned copies of the checkers that a registry offers as plain archives."""

import asyncio
import hashlib
import platform
import shutil
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import httpx2
from filelock import FileLock, Timeout
from msgspec import Struct

from nitless.core.errors import UsageError
from nitless.net.client import new_client

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_SECONDS = 600  # For one archive.
_NPM = "https://registry.npmjs.org/@typescript/typescript-{0}/-/typescript-{0}-7.1.2.tgz"
_CONDA = "https://conda.anaconda.org/conda-forge/{0}.conda"


class Archive(Struct, frozen=True):
    """A download. `program` is the path of its executable inside it."""

    url: str
    sha256: str
    program: str


# By system and machine, then by checker.
ARCHIVES: Mapping[tuple[str, str], Mapping[str, tuple[Archive, ...]]] = {
    ("linux", "x86_64"): {
        "tsc": (
            Archive(
                _NPM.format("linux-x64"),
                "aebf2043dea481bfe914e5c5243c3cd988ab3b390a412340de0f96583938e866",
                "package/lib/tsc",
            ),
        ),
        "gopls": (
            Archive(
                _CONDA.format("linux-64/go-1.26.3-h1a1113d_0"),
                "79ca91d63d14f0eb151a6e3e199b880e277e8485083f7001321b6c3178f877da",
                "go/bin/go",
            ),
            Archive(
                _CONDA.format("linux-64/gopls-0.20.0-hfc2019e_0"),
                "b7d72632d21f549b57b5dfe6e528ef05587ce767adeacf05413add294ac966e5",
                "bin/gopls",
            ),
        ),
    },
    ("linux", "aarch64"): {
        "tsc": (
            Archive(
                _NPM.format("linux-arm64"),
                "4a04ab4ee5df406b2de7fa09e8c32bdb6992d759cb7d646e176e19bbd8f2d7ea",
                "package/lib/tsc",
            ),
        ),
    },
}


def archives_here() -> Mapping[str, tuple[Archive, ...]]:
    return ARCHIVES.get((sys.platform, platform.machine()), {})


def install(archive: Archive, folder: Path, seconds: float = MAX_SECONDS) -> bool:
    """Unpacks it under `folder`, and links its program from `folder/bin`. False if it was there already."""
    deadline = time.monotonic() + seconds
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / "lock", timeout=max(seconds, 0)):
            return _install(archive, folder, deadline)
    except Timeout as error:
        raise UsageError(f"Another process is still installing to {folder}. Try again when it is done.") from error
    except TimeoutError as error:
        raise UsageError(f"{archive.url} did not arrive within {seconds:.0f} s. Check the network.") from error


def _install(archive: Archive, folder: Path, deadline: float) -> bool:
    home, link = folder / archive.sha256[:16], folder / "bin" / Path(archive.program).name
    if link.is_file() and link.resolve() == (home / archive.program).resolve():
        return False
    with tempfile.TemporaryDirectory(dir=folder) as temporary, tempfile.TemporaryFile(dir=folder) as download:
        # The HTTP client's timeout restarts with each byte, so it cannot limit the whole download.
        asyncio.run(asyncio.wait_for(_download(archive, download), deadline - time.monotonic()))
        _unpack(archive, download, Path(temporary, "files"))
        shutil.rmtree(home, ignore_errors=True)
        Path(temporary, "files").rename(home)
    link.unlink(missing_ok=True)
    link.symlink_to(Path("..", home.name, archive.program))
    return True


async def _download(archive: Archive, file: IO[bytes]) -> None:
    digest = hashlib.sha256()
    try:
        async with new_client() as client, client.stream("GET", archive.url, follow_redirects=True) as response:
            async for chunk in response.raise_for_status().aiter_bytes():
                digest.update(chunk)
                file.write(chunk)
    except httpx2.HTTPError as error:
        raise UsageError(f"{archive.url} could not be fetched ({type(error).__name__}). Check the network.") from error
    if digest.hexdigest() != archive.sha256:
        raise UsageError(f"{archive.url} does not have the expected checksum, so it was not installed. Try again.")
    file.seek(0)


def _unpack(archive: Archive, file: IO[bytes], target: Path) -> None:
    if not archive.url.endswith(".conda"):
        with tarfile.open(fileobj=file) as tar:
            return _extract(tar, target)
    with zipfile.ZipFile(file) as package:
        name = next(name for name in package.namelist() if name.startswith("pkg-"))
        with zstd.open(package.open(name)) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            return _extract(tar, target)


def _extract(tar: tarfile.TarFile, target: Path) -> None:
    # Python before 3.11.4 has no extraction filters. There, only the checksum shows that the archive is safe.
    tar.extraction_filter = getattr(tarfile, "data_filter", None)
    tar.extractall(target)
