"""Remember base commits that pass all checks. Failures are not cached: a flaky one would hide a real regression."""

import contextlib
import hashlib
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from nitless.checks.diagnostics import Diagnostic
from nitless.core.files import write_atomically
from nitless.sandbox.choose import Backend

# Entries expire because dependencies and toolchains change even when the commit does not.
MAX_AGE_SECONDS = 24 * 3600


class BaseCache:
    """The cache entry for one base commit, list of commands and sandbox configuration."""

    def __init__(self, data_folder: Path, commit: str, commands: Sequence[str], backend: Backend) -> None:
        settings = msgspec.structs.asdict(backend.settings)
        conditions = {name: value for name, value in settings.items() if name.startswith(("sandbox", "check", "setup"))}
        key = msgspec.json.encode([commit, commands, backend.name, conditions], order="sorted")
        self._file = data_folder / "checks" / hashlib.sha256(key).hexdigest()[:32]

    def load(self) -> list[tuple[Diagnostic, ...] | None] | None:
        """If the base has passed, each command's diagnostics: a check may warn and still pass."""
        with contextlib.suppress(OSError, msgspec.MsgspecError):
            if not _is_stale(self._file):
                return msgspec.json.decode(self._file.read_bytes(), type=list[tuple[Diagnostic, ...] | None])
        return None

    def record_pass(self, diagnostics: Sequence[Sequence[Diagnostic] | None]) -> None:
        with contextlib.suppress(OSError):  # Without the cache, the base runs again.
            self._file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._file, msgspec.json.encode(diagnostics))
            for file in filter(_is_stale, self._file.parent.iterdir()):
                file.unlink()


def _is_stale(file: Path) -> bool:
    return time.time() - file.stat().st_mtime > MAX_AGE_SECONDS
