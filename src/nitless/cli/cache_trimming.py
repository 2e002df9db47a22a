"""Keep the command line's repository caches within the limits that the service keeps its own in."""

import sys
import time
from collections.abc import Mapping
from contextlib import suppress

from nitless.config.folders import data_folder

_INTERVAL_SECONDS = 86_400
_IDLE_SECONDS = 6 * 3600  # Another command may still be reading a cache that was used more recently.
_LIMITS = ("NITLESS_CACHE_SIZE_MB", "NITLESS_CODE_RETENTION_DAYS")


def trim_caches_daily(env: Mapping[str, str]) -> None:
    folder = data_folder(env)
    stamp = folder / "repositories" / "trimmed"
    with suppress(OSError):  # A read-only or full disk must not stop the command.
        if sys.platform == "win32" or not stamp.parent.exists() or (folder / "serve.lock").exists():
            return
        if stamp.exists() and stamp.stat().st_mtime > time.time() - _INTERVAL_SECONDS:
            return
        from nitless.config.loader import from_variables
        from nitless.config.service import ServiceSettings
        from nitless.service.runtime.repo_caches import RepoCaches

        limits = from_variables(ServiceSettings, {name: env[name] for name in _LIMITS if name in env})
        RepoCaches(folder, ServiceSettings(**limits)).trim(_IDLE_SECONDS)
        stamp.touch()
