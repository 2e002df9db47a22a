"""A real Chromium: the one on PATH, else Playwright's own, else Debian's, unpacked into the cache without root."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

from tests.programs import cache_folder
from tests.sites import eventually

# The whole browser builds a window for each profile, and takes twice the time of the shell.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
FLAGS = ["--disable-gpu", "--disable-quic"]
FONTS = (
    "<fontconfig><dir>/usr/share/fonts</dir><dir>{0}/usr/share/fonts</dir><cachedir>{0}/cache</cachedir></fontconfig>"
)


@contextmanager
def running_chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        names = (*PROGRAMS, playwright.chromium.executable_path)
        program, env = next(filter(None, map(shutil.which, names)), None), {}
        if not program:
            program, env = _from_debian()
        with playwright.chromium.launch(executable_path=program, args=FLAGS, env=os.environ | env) as browser:
            yield browser


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def first_link(service):
    return eventually(lambda: re.search(r'"link": "(.*?)"', service.log_file.read_text()))[1]


def _from_debian():
    root = cache_folder() / "chromium"
    with FileLock(f"{root}.lock"):
        try:
            if not (root / "fonts.conf").exists():
                _unpack(root)
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"Chromium is not on PATH, and Debian's could not be fetched: {error}")
    libraries = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("lib/*-linux-gnu"), *root.glob("usr/lib/*/pulseaudio")]
    env = {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)), "FONTCONFIG_FILE": str(root / "fonts.conf")}
    return root / "usr/lib/chromium/chromium-headless-shell", env


def _unpack(root: Path):
    """With folders of its own, apt downloads just the packages that this machine lacks."""
    for folder in ("lists", "archives"):
        (root / "apt" / folder / "partial").mkdir(parents=True, exist_ok=True)
    own = {"Dir::State::lists": root / "apt/lists", "Dir::Cache": root / "apt", "Debug::NoLocking": 1}
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in own.items())]
    wanted = ("chromium-headless-shell", "chromium-common")
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *wanted], check=True)
    for package in root.glob("apt/archives/*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    shutil.rmtree(root / "apt")
    (root / "fonts.conf").write_text(FONTS.format(root))
