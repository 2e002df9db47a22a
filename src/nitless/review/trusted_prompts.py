"""Review instructions from a repository that the operator trusts, where no pull request under review can reach."""

import asyncio

from nitless.config.settings import Settings
from nitless.core.errors import GitError, UsageError
from nitless.core.pulls import Remote, RepoRef
from nitless.forges.connect import connect, parse_repo_url, web_address
from nitless.git.cache import CachedRepo
from nitless.review.runtime import Runtime

_DEFAULT = "default.md"
_MAX_CHARS = 64_000


async def trusted_instructions(name: str, settings: Settings, runtime: Runtime) -> str:
    """`OWNER/NAME.md` for the repository `name`, or else `default.md`, from the tip of the branch."""
    url, _, branch = (settings.prompts_repository or "").partition("#")
    ref, remote = await _locate(web_address(url, "prompts_repository").removesuffix(".git"), runtime)

    def read() -> str:
        cache = CachedRepo(runtime.data_folder, ref, settings)
        tip = cache.fetch_branch(remote, branch.strip() or "main")
        paths = {path.lower(): path for path in cache.repo.entries(tip)}
        path = paths.get(f"{name.lower()}.md") or paths.get(_DEFAULT)
        found = cache.repo.read_through_links(tip, [path] if path else [])
        return "".join(text for _, text in found.values()).removeprefix("\ufeff").strip()

    if len(text := await asyncio.to_thread(read)) > _MAX_CHARS:
        raise GitError(f"The prompt in prompts_repository has more than {_MAX_CHARS:,} characters. Shorten it.")
    return text


async def _locate(url: str, runtime: Runtime) -> tuple[RepoRef, Remote]:
    """A forge's token is used only for a repository on that forge."""
    env = next(
        (variables for site, variables in runtime.forge_variables.items() if url.startswith(f"{site}/")), runtime.env
    )
    try:
        kind, ref = parse_repo_url(url, env)
    except UsageError:
        site, _, name = url.rpartition("/")
        return RepoRef(site, name), Remote(f"{url}.git")
    return ref, await connect(kind, ref.site, env, runtime.http).remote(ref)
