import asyncio
import contextlib

import httpx2
import pytest

from tests.programs import PLAIN_HTTP


@pytest.fixture
async def http():
    async with httpx2.AsyncClient(**PLAIN_HTTP) as client:
        yield client


@pytest.fixture
async def serve():
    """Puts a broker on loopback, and gives a client that holds its token."""
    tasks = []
    async with contextlib.AsyncExitStack() as stack:

        async def start(broker):
            await stack.enter_async_context(broker)
            server = await asyncio.start_server(
                lambda *ends: tasks.append(asyncio.create_task(broker.serve(*ends))), "127.0.0.1", 0
            )
            stack.callback(server.close)
            url, token = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", f"Bearer {broker.token}"
            client = httpx2.AsyncClient(base_url=url, headers={"Authorization": token}, timeout=60, **PLAIN_HTTP)
            return await stack.enter_async_context(client)

        yield start
