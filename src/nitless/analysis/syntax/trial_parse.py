"""Parse a large text in a child process first, where a parse that takes too long can be stopped.

The parser cannot be interrupted and holds Python's lock, and some invalid code takes it quadratic time. One such file
in a pull request would stall the whole process. This file is also the child's program, so it imports none of nitless.
"""

import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from ast_grep_py import SgRoot

CPU_SECONDS = 3
# Smaller texts are parsed without a trial. A service's reviews share a process, so it accepts less delay.
COMMAND_MIN_CHARS, SERVICE_MIN_CHARS = 32_000, 8000


class TrialParser:
    """Starts its child on first use, and again after a trial has ended it. Threads may share this object."""

    def __init__(self) -> None:
        self.min_chars = COMMAND_MIN_CHARS
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def parses_in_time(self, text: str, grammar: str) -> bool:
        if len(text) < self.min_chars:
            return True
        with self._lock, suppress(OSError):
            if self._child is None or self._child.poll() is not None:
                self._child = _start_child()
            assert self._child.stdin and self._child.stdout
            pickle.dump((text, grammar, CPU_SECONDS), self._child.stdin)
            self._child.stdin.flush()
            if self._child.stdout.read(1):
                return True
            self._child.communicate()
        return False


def _start_child() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", __file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def _run_trials() -> None:
    """Ends when the parent closes the pipe, or when the timer's signal kills the process."""
    with suppress(EOFError):
        while True:
            text, grammar, seconds = pickle.load(sys.stdin.buffer)
            signal.setitimer(signal.ITIMER_PROF, seconds)
            SgRoot(text, grammar)
            signal.setitimer(signal.ITIMER_PROF, 0)
            print(".", end="", flush=True)


trial_parser = TrialParser()

if __name__ == "__main__":
    _run_trials()
