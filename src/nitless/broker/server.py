"""A sandbox's only network access. The broker holds the real credentials, and the sandbox a per-job dummy."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Sequence
from typing import Any, Self

import h11
import httpx2

from nitless.broker.allowed_hosts import AllowedHosts
from nitless.broker.exchange import Exchange, RequestRefused, next_event
from nitless.broker.forge_route import ForgeRoute
from nitless.broker.model_route import ModelRoute
from nitless.core.errors import NitlessError
from nitless.core.text import clip
from nitless.sandbox.base import BROKER_URL

log = logging.getLogger(__name__)

_MAX_CONNECTIONS = 256
_MAX_REFUSALS_KEPT = 20
_LINGER_SECONDS = 2
FORGE_SECONDS = 600  # Enough for a large fetch.


class Broker:
    """The HTTP proxy of one sandbox. Use `async with`, and pass it to `Backend.open`. It serves only given routes."""

    def __init__(
        self, hosts: Sequence[str] = (), *, model: ModelRoute | None = None, forge: ForgeRoute | None = None
    ) -> None:
        self.token = f"nitless-dummy-{secrets.token_hex(16)}"
        self.refusals: list[str] = []  # The first few, to explain a failure.
        self._hosts, self._model, self._forge = AllowedHosts(hosts), model, forge
        self._serving: set[asyncio.Task[Any]] = set()
        self._is_closed = False

    @property
    def env(self) -> dict[str, str]:
        proxy = {"http_proxy": BROKER_URL, "https_proxy": BROKER_URL, "no_proxy": "127.0.0.1,::1"}
        # Go reads `localhost` as all names below it too, and `gh` must reach api.github.localhost through us.
        proxy["no_proxy"] += "" if self._forge else ",localhost"
        env = proxy | {name.upper(): value for name, value in proxy.items()} | {"NODE_USE_ENV_PROXY": "1"}
        return env | (self._forge.env(self.token) if self._forge else {})

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_closed = True
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task
        try:
            if len(self._serving) < _MAX_CONNECTIONS:
                self._serving.add(task)
                await self._serve_requests(reader, writer)
        except (h11.ProtocolError, OSError):
            pass  # The sandbox hung up, or does not speak HTTP.
        finally:
            self._serving.discard(task)
            writer.close()

    async def _serve_requests(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        http = h11.Connection(h11.SERVER)
        while isinstance(request := await next_event(http, reader), h11.Request):
            exchange = Exchange(http, request, reader, writer)
            try:
                await self._dispatch(exchange)
            except RequestRefused as refusal:
                await self._refuse(exchange, refusal)
            except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, NitlessError) as error:
                await self._refuse(
                    exchange, RequestRefused(f"The request failed on its way ({type(error).__name__}).", 502)
                )
            if http.our_state is not h11.DONE or http.their_state is not h11.DONE:
                return
            http.start_next_cycle()

    async def _dispatch(self, exchange: Exchange) -> None:
        if self._is_closed:
            raise RequestRefused("The job has ended, and its token with it.", 401)
        target = exchange.target.removeprefix(BROKER_URL)
        if self._model and target.startswith("/model/"):
            self._check_token(exchange)
            await self._model.handle(exchange, target.removeprefix("/model"))
        elif self._forge and (path := self._forge.own_path(target)):
            self._check_token(exchange)
            async with asyncio.timeout(FORGE_SECONDS):
                await self._forge.handle(exchange, path)
        elif target.startswith("/"):
            raise RequestRefused("This job has no such route.", 404)
        else:
            await self._hosts.handle(exchange)

    def _check_token(self, exchange: Exchange) -> None:
        given = exchange.headers.get("x-api-key") or exchange.headers.get("authorization", "").rpartition(" ")[2]
        if not secrets.compare_digest(given.encode(), self.token.encode()):
            raise RequestRefused("That is not this job's token.", 401)

    async def _refuse(self, exchange: Exchange, refusal: RequestRefused) -> None:
        reason = clip(str(refusal), 300)
        if len(self.refusals) < _MAX_REFUSALS_KEPT and reason not in self.refusals:
            self.refusals.append(reason)
            log.info("The broker refused a request: %a", reason)
        await exchange.refuse(refusal)
        if exchange.http.their_state is h11.SEND_BODY:  # Closing on unread bytes would lose the answer.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while isinstance(await next_event(exchange.http, exchange.reader), h11.Data):
                        pass
