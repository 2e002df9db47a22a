"""Look at a deployment from outside, with what its web app has stored. Needs the server extra."""

import httpx2

from nitless.core.errors import UsageError
from nitless.net.client import new_client
from nitless.service.config import Config
from nitless.service.state import Service
from nitless.store.database import database_url, is_missing_file, is_set_up, new_engine


async def existing_service(config: Config, http: httpx2.AsyncClient) -> Service | None:
    """It runs no jobs. None if no service has ever used this database."""
    url = database_url(config.service.database_url, config.data_folder)
    if is_missing_file(url):
        return None
    service = Service(config, new_engine(url), http)
    service.store = service.quick_store  # A person is waiting, so an outage is told and not sat out.
    if not await service.store.read(is_set_up):
        return None
    await service.reload()
    return service


async def require_service(config: Config) -> Service:
    """For its settings and its database. It can call no forge."""
    async with new_client() as http:
        if service := await existing_service(config, http):
            return service
    raise UsageError("No service has run here. Use the NITLESS_DATA_DIR or NITLESS_DATABASE_URL of the service.")
