"""Find a checker's program, and run it with limits and none of our environment."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from msgspec import Struct, field

from nitless.checks.checkers import launcher
from nitless.checks.checkers.checker import Checker, CheckerFailed, Command, Job
from nitless.core.errors import UsageError
from nitless.core.text import decode

MAX_SECONDS = 60  # For all the checkers of one review.
_LOADER_FILES = ("/lib", "/lib64", "/etc/ld.so.cache")


class Host(Struct, frozen=True):
    """Where one review's checkers are found and keep their caches, and when they must stop."""

    data_folder: Path
    stop: threading.Event = field(default_factory=threading.Event)
    deadline: float = field(default_factory=lambda: time.monotonic() + MAX_SECONDS)
    may_install: bool = False  # Fetch a missing checker.

    @property
    def tools_folder(self) -> Path:
        return self.data_folder / "tools"

    @property
    def search_path(self) -> str:
        """Our own copies come first. Folders that a checkout may supply are left out."""
        folders = [f for f in os.get_exec_path() if Path(f).is_absolute() and "node_modules" not in Path(f).parts]
        return os.pathsep.join([str(self.tools_folder / "bin"), *folders])

    def can_run(self, checker: Checker) -> bool:
        return bool(checker.find(self.search_path)) and (not checker.needs_confinement or launcher.can_confine())

    def program(self, checker: Checker) -> Path:
        if checker.needs_confinement and not launcher.can_confine():
            raise CheckerFailed("runs only where Landlock can confine it, which takes Linux 5.13 or newer.")
        if self.may_install and not checker.find(self.search_path):
            self._install(checker)
        if program := checker.find(self.search_path):
            return program
        raise CheckerFailed(f"is not installed. {checker.how_to_get}")

    def _install(self, checker: Checker) -> None:
        from nitless.checks.checkers.install import archives_here, install

        try:
            for archive in archives_here().get(checker.name, ()):
                install(archive, self.tools_folder, self.deadline - time.monotonic())
        except UsageError as error:
            raise CheckerFailed(f"could not be installed: {error}") from error

    def run(self, command: Command, job: Job) -> str:
        """The command's output."""
        folders = (job.tree, job.scratch, *_LOADER_FILES)
        readable = None if command.readable is None else [*map(str, (*folders, *command.readable))]
        args = [sys.executable, "-I", "-S", launcher.__file__, str(MAX_SECONDS), json.dumps(readable), *command.args]
        env = {"PATH": self.search_path, "HOME": str(job.scratch), "TMPDIR": str(job.scratch), "LC_ALL": "C"}
        env |= {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "JAVA_HOME") if name in os.environ}
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                args,
                cwd=job.tree,
                env=env | dict(command.env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                while process.poll() is None:
                    if self.stop.wait(0.01) or time.monotonic() > self.deadline:
                        raise CheckerFailed(f"took longer than {MAX_SECONDS} s.")
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            if process.returncode not in (0, 1, 2) or output.tell() >= launcher.MAX_FILE_BYTES:
                raise CheckerFailed(f"crashed or met a limit (exit status {process.returncode}).")
            output.seek(0)
            return decode(output.read())
