"""Time one whole `nitless` process, with no cache."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

NITLESS = Path(sys.executable).with_name("nitless")


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: bytes
    log: bytes


def run_nitless(arguments: list[str], env: dict[str, str], cwd: Path | None = None, stdin: bytes = b"") -> Run:
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        env = os.environ | env | {"NITLESS_DATA_DIR": data}
        started = time.perf_counter()
        process = subprocess.Popen(
            [NITLESS, *arguments], env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=output, stderr=log
        )
        with process.stdin:
            process.stdin.write(stdin)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        log.seek(0)
        assert status == 0, (output.read() + log.read()).decode()
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Run(seconds, usage.ru_utime + usage.ru_stime, megabytes, output.read(), log.read())
