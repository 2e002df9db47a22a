"""A turn's temporary folder on the host. It holds code, so it must be removed even after a crash."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nitless.git.objects import close_readers_in

_MAX_TURN_SECONDS = 3 * 86_400


@contextmanager
def scratch_folder(data_folder: Path, session_id: int) -> Iterator[Path]:
    root = data_folder / "turns"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    for leftover in root.glob(f"{session_id}-*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{session_id}-", dir=root, ignore_cleanup_errors=True) as name:
        try:
            yield Path(name)
        finally:
            close_readers_in(Path(name))


def remove_leftovers(data_folder: Path, now: float) -> None:
    """Remove the folders of turns that crashed here and were finished by another worker."""
    for folder in data_folder.glob("turns/*"):
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < now - _MAX_TURN_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
