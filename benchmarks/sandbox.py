"""How soon a bubblewrap sandbox with a checkout is ready, and what the broker adds to a model call.

Run from the project's root, with bwrap on PATH: python -m benchmarks.sandbox
"""

import asyncio
import json
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

from nitless.broker.model_route import MODEL_URL, ModelRoute
from nitless.broker.server import Broker
from nitless.checks.workspace import open_workspace
from nitless.config.settings import Settings
from nitless.llm.budget import Budget
from nitless.llm.endpoint import choose_endpoint
from nitless.net.client import new_client
from nitless.sandbox.choose import choose_backend
from tests.fakes.model import FakeModel
from tests.repos import WorkTree

FILES, STARTS, CALLS = 1000, 15, 300
CLIENT = """
import http.client, json, sys, time, urllib.parse
url, key, calls = urllib.parse.urlsplit(sys.argv[1]), sys.argv[2], int(sys.argv[3])
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "word " * 6000}]}).encode()
connection, seconds = http.client.HTTPConnection(url.netloc), []
for _ in range(calls):
    started = time.perf_counter()
    connection.request("POST", url.path + "/chat/completions", body, {"Authorization": "Bearer " + key})
    response = connection.getresponse()
    assert response.read() and response.status == 200
    seconds.append(time.perf_counter() - started)
print(json.dumps(seconds))
"""


def show(label, seconds):
    ordered = sorted(1000 * each for each in seconds)
    slow = ordered[int(len(ordered) * 0.95)]
    print(f"{label}: median {statistics.median(ordered):.1f} ms, 95th percentile {slow:.1f} ms (n={len(ordered)})")


async def starts(folder):
    words, work = random.Random(0), WorkTree.create(folder / "work")
    source = ("".join(f"value_{words.getrandbits(40)} = {line}\n" for line in range(400)) for _ in range(FILES))
    commit = work.commit({f"package{number % 40}/file{number}.py": text for number, text in enumerate(source)})
    work.git("gc", "--quiet")
    seconds = []
    for _ in range(STARTS):
        started = time.perf_counter()
        async with open_workspace(
            await choose_backend(Settings(sandbox="bubblewrap"), trusted=True), work.repo, commit
        ) as ready:
            assert (await ready.run("test -f package39/file999.py")).ok
            seconds.append(time.perf_counter() - started)
    show(f"Probe, start, copy in {FILES:,} files of 10 kB, first command", seconds)


async def calls():
    with FakeModel() as model:
        settings = Settings(sandbox="bubblewrap", base_url=model.url, api_key=model.key, model="m", input_price=0)
        client = await asyncio.create_subprocess_exec(
            "python3", "-c", CLIENT, model.url, model.key, str(CALLS), stdout=-1
        )
        show("A 30 kB call, direct", json.loads((await client.communicate())[0]))
        async with new_client() as http:
            broker = Broker(
                model=ModelRoute(choose_endpoint(settings, os.environ), settings, Budget(1), http, "timing")
            )
            async with broker, (await choose_backend(settings, trusted=True)).open(broker) as sandbox:
                command = f"python3 - {MODEL_URL} {broker.token} {CALLS}"
                result = await sandbox.run(command, stdin=CLIENT.encode(), seconds=120)
        show("The same from a sandbox, through the broker", json.loads(result.output))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(starts(Path(scratch)))
    asyncio.run(calls())
