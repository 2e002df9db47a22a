import asyncio
import os
import sys
import tempfile
from pathlib import Path

import pytest

from nitless.config.settings import Settings
from nitless.sandbox.base import CommandResult, SandboxError
from nitless.sandbox.bubblewrap import Bubblewrap
from tests.programs import IS_ROOT, UNPRIVILEGED

pytestmark = pytest.mark.usefixtures("bubblewrap")


async def run(command, env=None, **settings):
    async with Bubblewrap(Settings(**settings), os.environ | (env or {})) as sandbox:
        return await sandbox.run(command, seconds=60)


def tool(path, says):
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\necho {says}\n")
    path.chmod(0o755)


async def test_toolchains_on_path_work_and_their_neighbours_stay_hidden(tmp_path):
    folders = [".cargo/bin", "hostedtoolcache/go/1.24/x64/bin", "venv/bin", ".local/bin"]
    for number, folder in enumerate(folders):
        tool(tmp_path / folder / f"tool{number}", number)
    tool(tmp_path / "sdk/bin/named", "named")
    (tmp_path / "venv/pyvenv.cfg").touch()
    for secret in (".cargo/credentials.toml", "venv/pip.conf", ".local/bin/token"):
        (tmp_path / secret).write_text("canary")
    path = ":".join([*(str(tmp_path / folder) for folder in folders), os.environ["PATH"]])

    command = f"tool0; tool1; tool2; tool3 2>/dev/null; named; grep -r canary {tmp_path}"
    result = await run(command, {"PATH": path}, sandbox_tools=(str(tmp_path / "sdk"),))

    assert result.output.split() == ["0", "1", "2", "named"]


async def test_our_own_data_is_hidden_even_inside_a_tool_folder(tmp_path):
    (tmp_path / "sdk/data").mkdir(parents=True)
    (tmp_path / "sdk/data/state").write_text("canary")
    env = {"NITLESS_DATA_DIR": str(tmp_path / "sdk/data")}

    for shown in (tmp_path / "sdk", tmp_path):
        assert "canary" not in (await run(f"cat {tmp_path}/sdk/data/state", env, sandbox_tools=(str(shown),))).output


async def test_a_tool_folder_may_not_hold_the_home_folder(tmp_path):
    with pytest.raises(SandboxError, match="holds your home folder"):
        await run("true", {"HOME": str(tmp_path / "home")}, sandbox_tools=(str(tmp_path),))


async def test_root_lends_the_sandbox_none_of_its_rights(tmp_path):
    (tmp_path / "sdk").mkdir()
    (tmp_path / "sdk/own").touch(mode=0o600)

    result = await run(f"cat {tmp_path}/sdk/own", sandbox_tools=(str(tmp_path / "sdk"),))

    assert result.ok != IS_ROOT


async def test_a_user_without_root_can_launch_it():
    """Under root the launcher becomes `nobody` once it has imported us, since our files may be out of its reach."""
    program = f"""
import asyncio, concurrent.futures.thread, os, shutil, sys
from nitless.config.settings import Settings
from nitless.sandbox import bubblewrap, host_mounts
bubblewrap.__file__ = shutil.copy(os.path.dirname(bubblewrap.__file__) + "/init.py", sys.argv[1])
if {UNPRIVILEGED}:
    bubblewrap.PYTHON = host_mounts.PYTHON = host_mounts.Path(shutil.which("python3", path="/usr/bin")).resolve()
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
async def main():
    async with bubblewrap.Bubblewrap(Settings(sandbox_memory_mb=64), os.environ) as sandbox:
        print((await sandbox.run("id -u; head -c 200M /dev/zero | tail", seconds=60)).output)
asyncio.run(main())"""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        process = await asyncio.create_subprocess_exec(sys.executable, "-c", program, folder, stdout=-1, cwd=folder)
        output = (await process.communicate())[0].decode()

    assert output.startswith("1000\n")
    assert "used more than 64 MB" in output


async def test_the_kernel_offers_no_new_namespace_keyring_or_hypervisor_socket():
    vsock = "python3 -c 'import socket; socket.socket(socket.AF_VSOCK)'"
    calls = "{'x86_64': 250, 'aarch64': 219}[os.uname().machine]"
    keyring = f'python3 -c "import ctypes, os; print(ctypes.CDLL(None).syscall({calls}, 0, -3, 0))"'

    assert not (await run("unshare --user true")).ok
    assert "not implemented" in (await run(vsock)).output
    assert (await run(keyring)).output == "-1\n"
    assert (await run("grep -cE '^(Cap(Prm|Eff):.0*|NoNewPrivs:.1)$' /proc/self/status")).output == "3\n"


async def test_the_sandbox_survives_a_memory_hog_and_a_full_process_table():
    fill = 'python3 -c \'import subprocess\nfor _ in range(40): subprocess.Popen(["sleep", "30"])\' 2>/dev/null'
    async with Bubblewrap(Settings(sandbox_memory_mb=64, sandbox_processes=20), os.environ) as sandbox:
        hog = await sandbox.run("python3 -c 'import time; b = b\"x\" * 2**27; time.sleep(30)'", seconds=60)
        await sandbox.run(f"exec {fill}", seconds=60)
        after = await sandbox.run("kill -9 1; kill -INT 1; echo alive", seconds=60)

    assert hog.stopped == "memory"
    assert after.output.endswith("alive\n")


async def test_workers_that_share_their_pages_are_counted_once():
    forks = "import os, time; b = b'x' * 2**25; os.fork(); os.fork(); time.sleep(0.5)"

    assert (await run(f'python3 -c "{forks}"', sandbox_memory_mb=100)).ok


async def test_files_count_as_memory():
    async with Bubblewrap(Settings(sandbox_memory_mb=32), os.environ) as sandbox:
        with pytest.raises(SandboxError, match="files took more than 32 MB"):
            await sandbox.run("fallocate -l 20M a; fallocate -l 20M /tmp/a; sleep 30", seconds=60)
            for _ in range(3):
                await sandbox.run("sleep 30", seconds=60)


async def test_memory_cannot_be_hidden_in_a_memfd_or_in_pipes():
    pipes = """import fcntl, os, resource, time
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
for _ in range(1500):
    _, end = os.pipe()
    os.write(end, bytes(fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, 4096)))
time.sleep(30)"""
    memfd = 'import ctypes; print(ctypes.CDLL(None).memfd_create(b"", 0))'

    assert (await run(f"python3 -c '{memfd}'")).output == "-1\n"
    assert (await run(f"python3 -c '{pipes}'", sandbox_memory_mb=24)).stopped == "memory"


async def test_socket_buffers_and_detached_shared_memory_count_as_memory():
    sockets = "import socket, time; held = [socket.socketpair() for _ in range(100)]; time.sleep(30)"
    segment = """import ctypes, time
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
for _ in range(10):
    address = libc.shmat(libc.shmget(0, 2**22, 0o600), None, 0)
    ctypes.memset(address, 1, 2**22)
    libc.shmdt(ctypes.c_void_p(address))
time.sleep(30)"""

    assert (await run(f"python3 -c '{sockets}'", sandbox_memory_mb=32)).stopped == "memory"
    try:
        said = (await run(f"python3 -c '{segment}'", sandbox_memory_mb=32)).output
    except SandboxError as error:  # The segments alone were over the limit by the time it was stopped.
        said = str(error)
    assert "more than 32 MB" in said


HOLDS_UNSEEN = {
    "unmapped shared memory": """
for _ in range(12):
    held.append(shared := mmap.mmap(-1, 2**22))
    shared.write(bytes(2**22))
    ctypes.CDLL(None).munmap(ctypes.byref(ctypes.c_char.from_buffer(shared), 2**16), 2**22 - 2**16)""",
    "TCP buffers": """
server, size = socket.create_server(("127.0.0.1", 0)), 0
while size < 48 * 2**20:
    held += [socket.create_connection(server.getsockname()), server.accept()[0]]
    held[-1].setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True: size += held[-1].send(bytes(2**16))""",
    "page tables": """
sparse = mmap.mmap(-1, 2**35, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
with contextlib.suppress(OSError): sparse.madvise(mmap.MADV_NOHUGEPAGE)
sparse[:: 2**21]""",
}


async def test_memory_that_no_process_shows_is_counted_or_cannot_be_had():
    ordinary = """
for _ in range(20): mmap.mmap(-1, 2**22).close()
held.append(mmap.mmap(-1, 2**22))
before = (end := socket.socketpair()[0]).getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**22)
assert end.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) == before
zero = open("/dev/zero", "r+b")
assert zero.read(2) == bytes(2)
with contextlib.suppress(OSError): print(mmap.mmap(zero.fileno(), 4096))
time.sleep(0.3)"""

    async def python(program):
        text = f"import contextlib, ctypes, mmap, socket, time\nheld = []{program}"
        return await sandbox.run("python3 -", stdin=text.encode(), seconds=60)

    async with Bubblewrap(Settings(sandbox_memory_mb=32), os.environ) as sandbox:
        assert await python(ordinary) == CommandResult(0, "")
        for name, program in HOLDS_UNSEEN.items():
            assert (await python(f"{program}\ntime.sleep(30)")).stopped == "memory", name


async def test_commands_yield_the_processor_to_the_host():
    assert int((await run("nice -n -20 nice 2>/dev/null")).output) == min(os.nice(0) + 10, 19)


async def test_memory_is_seen_after_a_processs_first_thread_has_ended():
    program = """import ctypes, threading, time
threading.Thread(target=lambda: [time.sleep(0.2), b"x" * 2**27, time.sleep(30)]).start()
ctypes.CDLL(None).pthread_exit(0)"""

    assert (await run(f"python3 -c '{program}'", sandbox_memory_mb=64)).stopped == "memory"


async def test_a_command_that_cannot_be_passed_gets_a_message():
    assert "Put the rest in a file" in (await run("echo " + "x" * 200_000)).output
    assert not (await run("echo \0")).ok


async def test_no_descriptor_is_left_open():
    await run("true")
    before = len(list(Path("/proc/self/fd").iterdir()))
    async with Bubblewrap(Settings(), os.environ) as sandbox:
        await sandbox.run("sleep 30 &", seconds=60)
        await sandbox.run("sleep 30", seconds=0.05, stdin=bytes(2**20))
    await asyncio.sleep(0)

    assert len(list(Path("/proc/self/fd").iterdir())) <= before
