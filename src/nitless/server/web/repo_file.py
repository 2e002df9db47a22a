"""What a repository's own `.nitless.toml` changes, for its settings page."""

import asyncio

from starlette.responses import Response

from nitless.config.layers import ResolvedSettings
from nitless.core.errors import NitlessError
from nitless.git.cache import CachedRepo
from nitless.review.repo_settings import settings_at
from nitless.server.web.fields import SECTIONS
from nitless.server.web.request import PageRequest
from nitless.server.web.settings import chosen_scope


async def show(request: PageRequest) -> Response:
    """Loaded separately from the page, since git has to fetch the default branch."""
    service, repo = request.service, chosen_scope(request)
    repo_config = await service.repo_config(repo)
    if not (repo.name and repo_config.in_scope):
        return Response()
    cache, operator = CachedRepo(service.config.data_folder, repo, repo_config.settings), repo_config.settings
    try:
        remote = await service.forge(repo.site).remote(repo)

        def read() -> ResolvedSettings:
            with service.caches.using(repo):
                return settings_at(cache.repo, cache.fetch_branch(remote, None), repo_config.layers)

        async with service.fetch_limiter.slot(repo):
            resolved = await asyncio.to_thread(read)
    except NitlessError as error:
        note = request.without_variables(f"`.nitless.toml` could not be used. {error}")
        return request.render("settings_file.html", changed=[], notes=[note])
    fields = [field for section in SECTIONS.values() for field in section if hasattr(operator, field.name)]
    values = [(field, getattr(resolved.settings, field.name)) for field in fields]
    changed = [(field, value) for field, value in values if value != getattr(operator, field.name)]
    return request.render("settings_file.html", changed=changed, notes=resolved.refusals)
