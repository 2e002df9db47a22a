"""Start `nitless` from an interpreter that has imported it already. Imports are most of a service's start."""

import multiprocessing
import os
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "nitless.cli.main",
        "nitless.server.process",
        "nitless.forges.github.forge",
        "nitless.forges.gitea.forge",
        "cryptography.fernet",
        "httpcore2",
        "jinja2",
        "psycopg",
    ]
)


class Forked:
    """As much of `subprocess.Popen` as the tests use. It leads its own process group, and appends to `log_file`."""

    def __init__(self, arguments, env, log_file):
        reader, writer = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_run, args=(arguments, env, log_file, writer))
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


def _run(arguments, env, log_file, parent):
    from nitless.cli.main import main

    os.setsid()
    with log_file.open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    with parent:
        parent.send(os.getpid())
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["nitless", *arguments]
    main()
