"""Results that were paid for, kept so that a run can go on where it stopped."""

import contextlib
import hashlib
from pathlib import Path
from typing import TypeVar

import msgspec

from nitless import __version__
from nitless.core.files import write_atomically

T = TypeVar("T")


class ResultCache:
    """A folder with one file for each result, named by a hash of its inputs. `fresh` ignores existing files."""

    def __init__(self, folder: Path, *, fresh: bool) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder, self._fresh = folder, fresh

    def get(self, key: object, shape: type[T]) -> T | None:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            return None if self._fresh else msgspec.json.decode(self._file(key).read_bytes(), type=shape)
        return None

    def put(self, key: object, value: object) -> None:
        write_atomically(self._file(key), msgspec.json.encode(value))

    def _file(self, key: object) -> Path:
        return self._folder / f"{hashlib.sha256(msgspec.json.encode([__version__, key])).hexdigest()}.json"
