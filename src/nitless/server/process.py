"""`nitless serve` and `nitless worker`, from start to SIGTERM."""

import asyncio
import gc
import logging
import resource
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress

import uvicorn
from starlette.applications import Starlette

from nitless import __version__
from nitless.core.errors import UsageError
from nitless.core.pulls import RepoRef
from nitless.git.repo import stop_all_git
from nitless.llm.endpoint import choose_endpoint
from nitless.server import monitoring
from nitless.server.logs import start_logging
from nitless.server.poller import forge_listeners_loop
from nitless.server.web import app as web
from nitless.server.webhooks import WebhookHandler
from nitless.service.config import Config
from nitless.service.events.catch_up import listening_loop, record_listening
from nitless.service.state import Service
from nitless.service.worker import running_worker

log = logging.getLogger(__name__)

# A command switches threads more often. With the service's many threads, that costs a tenth of its CPU time.
_SWITCH_SECONDS = 0.005


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `run` handles signals, since the jobs drain after the server has ended.


async def run(config: Config, *, serves_web: bool, binds_port: bool, verbose: bool) -> None:
    """Run until a signal comes. Only `serves_web` adds webhooks, polling and the web app to health and metrics."""
    logs = start_logging(config, verbose=verbose)
    _raise_open_file_limit()
    sys.setswitchinterval(_SWITCH_SECONDS)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # Bound first, so that a delivery waits for the start and is not refused.
    sockets = [_bind(config.service.listen_host, config.service.listen_port)] if binds_port else []
    async with AsyncExitStack() as stack:
        stack.callback(stop_all_git)  # Last, once the jobs have been handed on.
        service, loops = await stack.enter_async_context(running_worker(config, logs.mask_secrets_of))
        gc.freeze()  # Otherwise each full collection stops the process for 0.1 s to walk the imported modules.
        routes = monitoring.routes(service)
        if serves_web:
            webhooks = WebhookHandler(service)
            routes += [*webhooks.routes, *web.routes(service)]
            await record_listening(service, missed=dict.fromkeys(service.config.forges, time.time()))
            listening = asyncio.create_task(listening_loop(service, webhooks.missed))
            loops.append(listening)
            loops += map(asyncio.create_task, (forge_listeners_loop(service), web.reload_settings_loop(service)))
        server = _Server(
            uvicorn.Config(
                Starlette(routes=routes),
                log_config=None,
                access_log=False,
                server_header=False,
                lifespan="off",
                ws="none",
                timeout_graceful_shutdown=5,
            )
        )
        # This reads the settings, and fails if they are invalid. A service that has answered must not exit for that.
        await _log_startup(service, serves_web=serves_web, binds_port=binds_port)
        serving = asyncio.create_task(server.serve(sockets))
        stopping = asyncio.create_task(stop.wait())
        ended, _ = await asyncio.wait((stopping, serving, *loops), return_when=asyncio.FIRST_COMPLETED)
        # Stop recording that webhooks are accepted. The other loops run on while the jobs drain.
        if serves_web and not listening.done():
            listening.cancel()
            loops.remove(listening)
        server.should_exit = True
        await serving
        for task in ended:
            task.result()


def _bind(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise UsageError(f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port.") from error
    # asyncio does not set this on a socket that it is given. Without it each response waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _raise_open_file_limit() -> None:
    """Each review in progress holds a socket and a lock, and many systems start a process with room for 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))


async def _log_startup(service: Service, *, serves_web: bool, binds_port: bool) -> None:
    config, settings = service.config, service.settings
    address = f"http://{settings.listen_host}:{settings.listen_port}" if binds_port else None
    log.info("started", extra={"version": __version__, "worker": service.heartbeats.worker, "address": address})
    if not config.forges:
        log.warning("no forge is set up; do that in the web app, or see `nitless doctor`")
    for forge in config.forges.values():
        repo_config = await service.repo_config(RepoRef(forge.site, ""))
        policy, endpoint = repo_config.policy, choose_endpoint(repo_config.settings, config.env)
        fields = {"site": forge.site, "repositories": policy.repositories, "mode": policy.mode}
        webhook = f"/webhooks/{forge.name}" if serves_web and forge.webhook_secret else None
        log.info("serving a forge", extra={**fields, "webhook": webhook, "model": endpoint and endpoint.model})
        if serves_web and not forge.webhook_secret:
            log.warning("webhooks are off; set NITLESS_WEBHOOK_SECRET", extra={"site": forge.site})
        if not policy.has_scope:
            log.warning("nothing is in scope; set NITLESS_REPOSITORIES", extra={"site": forge.site})
        if not endpoint:
            log.warning("no model is set, so reviews are partial; set a model key", extra={"site": forge.site})
