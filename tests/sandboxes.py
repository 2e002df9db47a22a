"""Real sandboxes for tests: bubblewrap, and Podman with an image made on the spot."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import pytest
from ruff import find_ruff_bin

from tests.programs import IS_ROOT, conda_prefix

IMAGE = "localhost/nitless-test"


@pytest.fixture
def bubblewrap(monkeypatch):
    """Puts `bwrap` on PATH, for this process and its children."""
    if sys.platform != "linux":
        pytest.skip("bubblewrap needs Linux")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{conda_prefix('bubblewrap') / 'bin'}")


@pytest.fixture
def ruff(bubblewrap, monkeypatch):
    """Puts the real linter on PATH. Returns the folder that `sandbox_tools` must name for a sandbox to have it."""
    folder = str(Path(find_ruff_bin()).parent)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{folder}")
    return folder


@pytest.fixture(scope="session")
def podman_env():
    """Variables for a Podman with a store of its own. Its image is empty, and borrows this machine's /usr."""
    if not IS_ROOT and not shutil.which("newuidmap"):
        pytest.skip("Podman needs root, or the uidmap package")
    prefix, folder = conda_prefix("podman"), Path(tempfile.mkdtemp(prefix="podman-"))
    borrowed = ["/usr:/usr:ro", f"{sys.base_prefix}:/opt/python:ro"]
    (folder / "containers.conf").write_text(
        f'[containers]\nvolumes = {borrowed}\ndefault_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]\n'
        f'[engine]\nruntime = "runc"\nconmon_path = ["{prefix}/bin/conmon"]\ntmp_dir = "{folder}/tmp"\n'
        f'cgroup_manager = "cgroupfs"\nevents_logger = "file"\nlock_type = "file"\nexit_command_delay = 15\n'
        f'helper_binaries_dir = ["{prefix}/bin", "{prefix}/lib/podman"]\n'
        f'[engine.runtimes]\nrunc = ["{prefix}/bin/runc"]\n'
    )
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/store"\nrunroot = "{folder}/run"\n'
    )
    (folder / "bin").mkdir()
    (folder / "bin/podman").symlink_to(prefix / "bin/podman")
    env = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "CONTAINERS_CONF": f"{folder}/containers.conf"}
    env["CONTAINERS_STORAGE_CONF"] = f"{folder}/storage.conf"
    with tarfile.open(folder / "image.tar", "w") as image:
        for name in ("bin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            image.addfile(link)
    policy = ["--signature-policy", prefix / "etc/containers/policy.json"]
    paths = ["-c", "ENV PATH=/opt/python/bin:/usr/local/bin:/usr/bin", "-c", "ENV LD_LIBRARY_PATH=/opt/python/lib"]
    subprocess.run(
        ["podman", "import", "-q", *policy, *paths, folder / "image.tar", IMAGE], env=os.environ | env, check=True
    )
    yield env
    subprocess.run(["podman", "rm", "--all", "--force"], env=os.environ | env, check=True)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def podman(podman_env, monkeypatch):
    """The settings that choose it."""
    for name, value in podman_env.items():
        monkeypatch.setenv(name, value)
    return {"sandbox": "podman", "sandbox_image": IMAGE}


@pytest.fixture
def docker(podman, monkeypatch):
    """The real `docker` command. Its engine is Podman's Docker API, since Docker's own needs a daemon run by root."""
    with tempfile.TemporaryDirectory() as folder:
        address = Path(folder, "engine.sock")
        monkeypatch.setenv("PATH", f"{conda_prefix('docker-cli') / 'bin'}:{os.environ['PATH']}")
        monkeypatch.setenv("DOCKER_HOST", f"unix://{address}")
        monkeypatch.setenv("DOCKER_CONFIG", folder)
        with subprocess.Popen(["podman", "system", "service", "--time=0", f"unix://{address}"]) as engine:
            try:
                while not address.exists():
                    assert engine.poll() is None
                    time.sleep(0.02)
                yield podman | {"sandbox": "docker"}
            finally:
                engine.terminate()


class Listener:
    """A web server on loopback that a test owns, and that notes whoever reaches it."""

    def __init__(self, reply=b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello"):
        self.reply, self.first_reply, self.heard = reply, None, []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._answer, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _answer(self, reader, writer):
        number = len(self.heard)
        self.heard.append("")
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            self.heard[number] = (await reader.readuntil(b"\r\n\r\n")).decode()
            writer.write(self.first_reply if self.first_reply and not number else self.reply)
            await writer.drain()


def running(mark):
    """Whether a `sleep MARK` is alive anywhere on this machine."""
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if file.read_bytes() == f"sleep\0{mark}\0".encode():
                return True
    return False


async def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.02)
