"""Start `nitless` from an interpreter that has imported it already. Imports are most of its start."""

import functools
import multiprocessing
import multiprocessing.forkserver
import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")


@functools.cache
def _start_server():
    _CONTEXT.set_forkserver_preload(["tests.preload"])
    with chdir(Path(__file__).parents[1]):  # The server looks for `tests` in its working directory.
        multiprocessing.forkserver.ensure_running()


class Forked:
    """As much of `subprocess.Popen` as the tests use. It leads its own process group.

    It appends to the files `stdout` and `stderr`, which by default are one.
    """

    def __init__(self, arguments, env, stdout, stderr=None, cwd=None):
        _start_server()
        reader, writer = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_run, args=(arguments, env, stdout, stderr or stdout, cwd, writer))
        with reader:
            with writer:
                self._process.start()
            self.pid = reader.recv()
        self.terminate = self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, "it is still running"
        return self.poll()


def _run(arguments, env, stdout, stderr, cwd, parent):
    import tests.preload  # noqa: F401  The server ignores a failed import there, such as of a renamed module.
    from nitless.cli.main import main

    os.setsid()
    for stream, path in ((1, stdout), (2, stderr)):
        with path.open("ab") as file:
            os.dup2(file.fileno(), stream)
    with parent:
        parent.send(os.getpid())
    os.environ.clear()
    os.environ.update({name: os.fspath(value) for name, value in env.items()})
    tempfile.tempdir = None  # So that TMPDIR is read again.
    if cwd:
        os.chdir(cwd)
    sys.argv = ["nitless", *arguments]
    main()
