"""Downloads of checkers that go wrong."""

import contextlib
import hashlib
import http.server
import threading

import pytest
from filelock import FileLock

from nitless.checks.checkers.install import Archive, install
from nitless.core.errors import UsageError


@pytest.fixture
def archive():
    """Makes an archive on a server that sends nothing, or at `/slow` a byte now and then until the test ends."""
    ended = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            with contextlib.suppress(OSError):
                self.send_response(200)
                self.end_headers()
                while self.path == "/slow" and not ended.wait(0.02):
                    self.wfile.write(b"x")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield lambda path: Archive(
            f"http://127.0.0.1:{server.server_port}{path}", hashlib.sha256(b"a").hexdigest(), "a"
        )
        ended.set()
        server.shutdown()


def test_a_download_with_another_checksum_is_not_installed(archive, tmp_path):
    with pytest.raises(UsageError, match="checksum"):
        install(archive("/a.tgz"), tmp_path)
    assert not list((tmp_path / "bin").iterdir())


def test_a_download_that_never_ends_is_stopped(archive, tmp_path):
    with pytest.raises(UsageError, match="did not arrive"):
        install(archive("/slow"), tmp_path, seconds=0.5)
    assert not list((tmp_path / "bin").iterdir())


def test_the_wait_for_another_install_ends_too(archive, tmp_path):
    with FileLock(tmp_path / "lock"), pytest.raises(UsageError, match="still installing"):
        install(archive("/a.tgz"), tmp_path, seconds=0)
