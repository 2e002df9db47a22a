"""What every backend does. The guards are tried with small limits, on files and listeners that the tests make."""

import asyncio
import io
import json
import os
import random
import secrets
import sys

import pytest

from nitless.broker.server import Broker
from nitless.config.settings import Settings
from nitless.git.checkout import export
from nitless.sandbox.base import SandboxError, TooLarge
from tests.sandboxes import Listener, eventually, running

LONG = 60
FETCH = "python3 -c 'import sys, urllib.request as r; print(len(r.urlopen(sys.argv[1], timeout=20).read()))'"


def on(*backends):
    """Docker shares Podman's code, so it is tried only where the two commands may differ."""
    return pytest.mark.parametrize("chosen", backends, indirect=True)


@pytest.fixture
def mark():
    """A number of seconds to sleep for, by which the process can be found."""
    return f"100.{secrets.randbelow(10**9)}"


@on("bubblewrap", "docker", "podman", "slicer")
async def test_commands_share_a_checkout_and_report_status_and_output(new_sandbox, work):
    commit = work.commit({"a.txt": "from the commit\n"})
    async with new_sandbox(sandbox_env={"GREETING": "it's $here"}) as sandbox:
        with export(work.repo, commit, Settings()) as archive:
            await sandbox.unpack(archive)
        first = await sandbox.run(
            'cat a.txt; echo "$GREETING $OWN" >&2; cat >b.txt; exit 3', seconds=LONG, env={"OWN": "1"}, stdin=b"in"
        )
        second = await sandbox.run("cat b.txt; echo >/dev/null; git status --short; id -u", seconds=LONG)

    assert (first.status, first.ok, first.output) == (3, False, "from the commit\nit's $here 1\n")
    assert (second.ok, second.output) == (True, "in?? b.txt\n1000\n")


@on("bubblewrap", "docker", "podman", "slicer")
async def test_a_long_command_runs_and_a_server_that_it_starts_may_go_on_printing(new_sandbox):
    server = "(read -r _ <go && echo log && sleep 0.1 && echo log && echo alive >answer || echo dead >answer) &"
    async with new_sandbox() as sandbox:
        first = await sandbox.run(f"mkfifo go answer; {server} printf '{'é ' * 30_000}' | wc -c", seconds=LONG)
        second = await sandbox.run("echo >go; cat answer; printf '\\1'", seconds=10)

    assert (first.output, second.output) == ("90000\n", "alive\n\x01")


async def test_files_go_in_and_out_unchanged_and_no_link_is_followed(new_sandbox, tmp_path):
    host_file, content = tmp_path / "host.txt", random.Random(1).randbytes(3 * 2**20)
    host_file.write_text("canary")
    async with new_sandbox() as sandbox:
        await sandbox.write("-odd dir/a b.bin", content)
        await sandbox.run(f"ln -s {host_file} out; ln -s -- '-odd dir' folder; mkfifo pipe", seconds=LONG)

        assert await sandbox.read("-odd dir/a b.bin") == content
        assert [await sandbox.read(path) for path in ("out", "folder/a b.bin", "pipe", "none")] == [None] * 4
        with pytest.raises(TooLarge):
            await sandbox.copy_out("-odd dir/a b.bin", io.BytesIO(), max_bytes=1000)
        await sandbox.write("out", b"#!/bin/sh\necho ran", executable=True)
        assert (await sandbox.run("./out", seconds=LONG)).output == "ran\n"
    assert host_file.read_text() == "canary"


async def test_nothing_of_the_host_or_an_earlier_sandbox_can_be_read(new_sandbox, monkeypatch, tmp_path):
    monkeypatch.setenv("CANARY_KEY", "canary-in-the-environment")
    monkeypatch.setenv("ftp_proxy", "http://user:canary@127.0.0.1:1")
    (tmp_path / "key").write_text("canary-in-a-file")
    async with new_sandbox() as earlier:
        assert (await earlier.run("echo canary-left | tee left ~/left /tmp/left", seconds=LONG)).ok
    async with new_sandbox() as sandbox:
        look = f"env; cat /proc/*/environ /proc/*/root{tmp_path}/key {tmp_path}/key left ~/left /tmp/left; touch /usr/x"
        result = await sandbox.run(look, seconds=LONG, keep_bytes=10**6)

    assert "HOME=/sandbox/home" in result.output
    assert "canary" not in result.output
    assert "Read-only file system" in result.output


async def test_only_listed_hosts_are_reached_and_only_through_the_broker(new_sandbox):
    big = b"HTTP/1.1 200 OK\r\nContent-Length: 2000000\r\n\r\n" + bytes(2_000_000)
    async with Listener(big) as listed, Listener() as other:
        hosts = [f"127.0.0.1:{listed.port}"]
        async with Broker(hosts) as broker, new_sandbox(broker) as sandbox:
            proxied = {"no_proxy": "", "NO_PROXY": ""}
            direct = await sandbox.run(f"{FETCH} {listed.url}", seconds=LONG)
            assert (direct.ok, listed.heard) == (False, [])
            await sandbox.run("sleep 100", seconds=0.1)  # The way out must outlast an interruption.
            both = await sandbox.run(
                f"{FETCH} {listed.url} >a & {FETCH} {listed.url}; wait; cat a", seconds=LONG, env=proxied
            )
            refused = await sandbox.run(f"{FETCH} {other.url}", seconds=LONG, env=proxied)

    assert both.output == "2000000\n2000000\n"
    assert "403" in refused.output
    assert other.heard == []


@on("bubblewrap", "docker", "podman", "slicer")
async def test_a_hang_or_a_flood_is_stopped_and_the_work_is_kept(new_sandbox, mark):
    async with new_sandbox(sandbox_output_mb=1) as sandbox:
        assert (await sandbox.run(f"echo kept >work; setsid sleep {mark} &", seconds=LONG)).ok
        await eventually(lambda: running(mark))
        hang = await sandbox.run("trap '' TERM; sleep 100", seconds=0.3)
        await eventually(lambda: not running(mark))
        flood = await sandbox.run("echo start; yes", seconds=LONG, keep_bytes=1000)

        assert (hang.stopped, hang.ok, flood.stopped) == ("time", False, "output")
        assert hang.output == "[Stopped: the command ran for more than 0.3 s.]"
        assert flood.output.startswith("start\ny\n")
        assert len(flood.output) < 1200
        assert await sandbox.read("work") == b"kept\n"


async def test_nothing_outlives_a_cancelled_job(new_sandbox, mark):
    async def job():
        async with new_sandbox() as sandbox:
            await sandbox.run(f"(setsid nohup sleep {mark} &); sleep 100", seconds=LONG)

    task = asyncio.create_task(job())
    await eventually(lambda: running(mark))
    task.cancel()
    await asyncio.wait([task])

    assert task.cancelled()
    assert not running(mark)


async def test_a_sandbox_ends_at_its_lifetime(new_sandbox):
    async with new_sandbox(sandbox_lifetime_seconds=0.3) as sandbox:
        with pytest.raises(SandboxError, match="sandbox_lifetime_seconds"):
            await sandbox.run("sleep 100", seconds=LONG)


@on("bubblewrap", "docker", "podman")
async def test_nothing_outlives_a_crash(chosen, mark):
    program = f"""
import asyncio, json, sys
from nitless.config.settings import Settings
from nitless.sandbox.choose import choose_backend
async def main():
    async with (await choose_backend(Settings(**json.loads(sys.argv[1])), trusted=True)).open() as sandbox:
        await sandbox.run("(exec 9>/proc/1/fd/0; sleep 100) & setsid sleep {mark}", seconds=100)
asyncio.run(main())"""
    crashing = await asyncio.create_subprocess_exec(sys.executable, "-c", program, json.dumps(chosen), env=os.environ)
    try:
        await eventually(lambda: running(mark))
    finally:
        crashing.kill()
        await crashing.wait()

    await eventually(lambda: not running(mark))


@on("bubblewrap", "podman")
async def test_memory_processes_and_disk_are_limited(new_sandbox):
    hold = "python3 -c 'import time; held = b\"x\" * 50 * 2**20; time.sleep(2)'"
    forks = "import subprocess\nfor n in range(60):\n  print(n, flush=True); subprocess.Popen(['sleep', '2'])"
    async with new_sandbox(sandbox_memory_mb=128, sandbox_disk_mb=16, sandbox_processes=30) as sandbox:
        disk = await sandbox.run(
            "head -c 20M /dev/zero >big; head -c 20M /dev/zero >/tmp/big; rm big /tmp/big", seconds=LONG
        )
        memory = await sandbox.run(f"for n in 1 2 3; do {hold} && echo held & done; wait", seconds=LONG)
        processes = await sandbox.run("python3 -", stdin=forks.encode(), seconds=LONG)

    assert disk.output.count("No space left") == 2
    assert memory.output.splitlines().count("held") < 3
    assert "BlockingIOError" in processes.output
    assert "\n30\n" not in processes.output
