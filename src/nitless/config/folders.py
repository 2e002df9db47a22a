"""Where nitless keeps things on this machine."""

from collections.abc import Mapping
from pathlib import Path

import platformdirs


def data_folder(env: Mapping[str, str]) -> Path:
    chosen = env.get("NITLESS_DATA_DIR")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("nitless")


def user_config_file() -> Path:
    return platformdirs.user_config_path("nitless") / "config.toml"
