"""A sandbox's engine or a cloud's credential helper that never finishes its answer."""

import asyncio
import os
import subprocess
from pathlib import Path

import httpx2
import pytest

from nitless.config.settings import Settings
from nitless.llm import cloud
from nitless.sandbox import base, child_process, slicer
from nitless.sandbox.container import Podman
from tests.server.test_faults import trickling_server
from tests.sites import eventually


class StalledProgram:
    """A program that waits for a child of its own."""

    def __init__(self, path, first=""):
        self.path, self._pids = path, path.with_suffix(".pids")
        self._pids.touch()
        path.write_text(f"#!/bin/sh\n{first}\nsleep 600 &\necho $$ $! >>{self._pids}\nwait\n")
        path.chmod(0o755)

    def running(self):
        def is_running(pid):
            try:
                return " Z " not in Path(f"/proc/{pid}/stat").read_text()
            except OSError:
                return False

        return list(filter(is_running, self._pids.read_text().split()))


async def test_a_slicer_that_trickles_is_given_up(monkeypatch):
    monkeypatch.setattr(slicer, "CALL_SECONDS", 0.3)
    with trickling_server() as (url, _), pytest.raises(base.SandboxError, match="Slicer did not answer"):
        await slicer.Slicer(Settings(slicer_url=url), {}).probe()


async def test_a_cancelled_job_leaves_a_stalled_engine_and_none_of_its_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "DESTROY_SECONDS", 0.3)
    engine = StalledProgram(tmp_path / "podman", "case $1 in ps | rm) exit;; run) echo;; esac")
    starting = asyncio.create_task(
        Podman(Settings(sandbox_image="image"), {"PATH": f"{tmp_path}:{os.environ['PATH']}"}).probe()
    )
    await asyncio.to_thread(eventually, lambda: len(engine.running()) == 4)  # `run` and `exec`, with a child each.
    starting.cancel()

    await asyncio.wait([starting], timeout=60)
    assert starting.cancelled()
    eventually(lambda: not engine.running())


async def test_a_program_that_is_cancelled_while_it_starts_ends_with_its_children(tmp_path, monkeypatch):
    engine, real_start = StalledProgram(tmp_path / "podman"), subprocess.Popen

    def start_and_cancel(*args, **options):
        process = real_start(*args, **options)
        eventually(engine.running)
        starting.cancel()
        return process

    monkeypatch.setattr(subprocess, "Popen", start_and_cancel)
    starting = asyncio.create_task(child_process.launch(str(engine.path), stdout=subprocess.PIPE))

    await asyncio.wait([starting], timeout=60)
    assert starting.cancelled()
    eventually(lambda: not engine.running())


async def test_a_credential_helper_that_hangs_is_ended(tmp_path, monkeypatch):
    helper = StalledProgram(tmp_path / "helper")
    (tmp_path / "config").write_text(f"[default]\ncredential_process = {helper.path}\n")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / ("config" if "CONFIG" in name else "none")))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    auth = cloud.aws_auth.__wrapped__("us-east-1")

    def authorise():
        return anext(auth.async_auth_flow(httpx2.Request("POST", "http://127.0.0.1")))

    first = asyncio.ensure_future(authorise())
    await asyncio.to_thread(eventually, helper.running)
    monkeypatch.setattr(cloud, "CREDENTIALS_SECONDS", 0.1)
    with pytest.raises(cloud.CredentialsError, match="no credentials within"):
        await authorise()
    first.cancel()
    await asyncio.wait([first])
    eventually(lambda: not helper.running())
