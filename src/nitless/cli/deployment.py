"""Open a deployed service's database and stored settings from a command. Needs the server extra."""

import httpx2

from nitless.core.errors import UsageError
from nitless.net.client import new_client
from nitless.service.config import Config
from nitless.service.state import Service
from nitless.store.database import database_url, is_missing_file, is_set_up, new_engine, require_same_version


async def existing_service(config: Config, http: httpx2.AsyncClient) -> Service | None:
    """A Service that runs no jobs, or None if no service has ever used this database."""
    url = database_url(config.service.database_url, config.data_folder)
    if is_missing_file(url):
        return None
    service = Service(config, new_engine(url), http)
    service.store = service.quick_store  # A person is waiting, so fail at once if the database is down.
    if not await service.store.read(is_set_up):
        return None
    await service.reload()
    return service


async def require_service(config: Config) -> Service:
    """A Service for reading settings and the database. Its HTTP client is closed, so it cannot call a forge."""
    async with new_client() as http:
        if service := await existing_service(config, http):
            await service.store.read(require_same_version)
            return service
    raise UsageError("No service has run here. Use the NITLESS_DATA_DIR or NITLESS_DATABASE_URL of the service.")
