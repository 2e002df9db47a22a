import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from nitless.config.settings import Settings
from nitless.sandbox.base import SandboxError
from nitless.sandbox.choose import NoSandbox, choose_backend, diagnose
from tests.fakes.slicer import FakeSlicer
from tests.sandboxes import IMAGE


async def test_the_first_backend_that_works_is_used(slicer):
    both = Settings(**slicer.settings() | {"sandbox": "auto"})

    assert (await choose_backend(both, trusted=True)).name == "bubblewrap"
    assert (await choose_backend(both, trusted=True, env={"PATH": ""})).name == "slicer"


async def test_an_outsider_gets_a_microvm_unless_the_operator_opts_in(slicer):
    assert (await choose_backend(Settings(**slicer.settings() | {"sandbox": "auto"}), trusted=False)).name == "slicer"
    assert (await choose_backend(Settings(trust_shared_kernel=True), trusted=False)).name == "bubblewrap"
    with pytest.raises(NoSandbox, match="trust_shared_kernel"):
        await choose_backend(Settings(), trusted=False)


async def test_a_named_backend_has_no_fallback(bubblewrap):
    with pytest.raises(NoSandbox, match="slicer_url"):
        await choose_backend(Settings(sandbox="slicer"), trusted=True)
    with pytest.raises(NoSandbox, match="turned off"):
        await choose_backend(Settings(sandbox="none"), trusted=True)


async def test_an_image_picks_a_container(bubblewrap, podman):
    only_podman = os.environ | {"PATH": os.environ["PATH"].partition(":")[0]}

    assert (await choose_backend(Settings(sandbox_image=IMAGE), trusted=True, env=only_podman)).name == "podman"


async def test_the_diagnosis_says_what_to_change(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").write_text("#!/bin/sh\necho 'bwrap: Unknown option --disable-userns' >&2\nexit 1\n")
    (tmp_path / "bin/bwrap").chmod(0o755)

    problems = {found.backend: found.problem for found in await diagnose(Settings(), {"PATH": str(tmp_path / "bin")})}

    assert problems == {
        "bubblewrap": "bwrap failed: Unknown option --disable-userns. Install bubblewrap 0.8 or newer.",
        "docker": "docker is not on PATH.",
        "podman": "podman is not on PATH.",
        "slicer": "Set slicer_url and slicer_token to use it.",
    }


async def test_an_expired_container_is_removed_and_a_live_one_is_not(podman):
    for name, expiry in (("expired", 1), ("live", 2**40)):
        subprocess.run(
            ["podman", "create", "--name", name, "--label", f"nitless.expires={expiry}", IMAGE, "sh"], check=True
        )

    await choose_backend(Settings(**podman), trusted=True)

    assert subprocess.check_output(["podman", "ps", "--all", "--format", "{{.Names}}"]).split() == [b"live"]


async def start(slicer, **settings):
    async with (await choose_backend(Settings(**slicer.settings() | settings), trusted=False)).open() as sandbox:
        return await sandbox.run("echo hello; exit 4", seconds=60)


async def test_a_vm_has_all_egress_dropped_and_is_deleted_with_expired_ones(slicer):
    slicer.nodes["sbox-expired"] = {"tags": ["nitless", "nitless-expires-1"]}
    slicer.nodes["sbox-live"] = {"tags": ["nitless", f"nitless-expires-{2**40}"]}
    slicer.nodes["sbox-theirs"] = {"tags": []}

    await start(slicer)

    assert slicer.launches[0]["network"] == {"allow": [], "drop": ["0.0.0.0/0"]}
    assert set(slicer.nodes) == {"sbox-live", "sbox-theirs"}


async def test_a_group_that_cannot_drop_egress_runs_nothing(slicer):
    slicer.groups["sbox"]["mode"] = "bridge"

    with pytest.raises(SandboxError, match="Set its mode to isolated"):
        await start(slicer)
    assert slicer.nodes == {}


async def test_a_slicer_that_holds_secrets_or_cannot_confirm_its_firewall_runs_nothing(slicer):
    slicer.secrets.append("deploy-key")
    with pytest.raises(NoSandbox, match="holds secrets"):
        await start(slicer)
    assert slicer.launches == []

    slicer.secrets, slicer.describes_vms = [], False
    with pytest.raises(SandboxError, match="Update it"):
        await start(slicer)
    assert slicer.nodes == {}


async def test_an_older_agent_on_a_unix_socket_works(bubblewrap, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        async with FakeSlicer(Path(folder, "slicer.sock")) as slicer:
            slicer.typed_frames = False
            monkeypatch.setenv("HOME", folder)
            result = await start(slicer, slicer_url="~/slicer.sock")

    assert (result.status, result.output) == (4, "hello\n")


async def test_a_wrong_token_or_an_unclear_group_is_named(slicer):
    with pytest.raises(NoSandbox, match="Check slicer_token"):
        await start(slicer, slicer_token="wrong")
    slicer.groups["big"] = slicer.groups["sbox"]
    with pytest.raises(NoSandbox, match="slicer_group to one of: sbox, big"):
        await start(slicer)
    assert (await start(slicer, slicer_group="big")).status == 4


async def test_a_lost_vm_is_the_runners_failure_and_not_the_commands(slicer):
    async with (await choose_backend(Settings(**slicer.settings()), trusted=False)).open() as sandbox:
        await slicer.restart()
        with pytest.raises(SandboxError, match="404"):
            await sandbox.run("true", seconds=60)


async def test_so_is_a_lost_container(podman):
    async with (await choose_backend(Settings(**podman), trusted=True)).open() as sandbox:
        subprocess.run(["podman", "rm", "--all", "--force"], check=True)
        with pytest.raises(SandboxError, match="podman exec"):
            await sandbox.run("true", seconds=60)
