"""The MCP server and its tools. A tool's docstring is what the agent reads about it."""

import asyncio
import functools
import inspect
import json
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, ParamSpec

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from nitless import __version__
from nitless.config.folders import data_folder
from nitless.config.layers import SettingsLayers
from nitless.core.errors import UsageError, describe_error
from nitless.core.text import count
from nitless.git.local import open_clone
from nitless.llm.endpoint import choose_endpoint
from nitless.mcp.findings import fetch_findings, open_findings_text
from nitless.mcp.impact import change_impact, impact_text
from nitless.mcp.review import open_review, report_text, request_pages
from nitless.mcp.uses import uses_text
from nitless.publish.agent_text import findings_text, one_line
from nitless.publish.markdown import blocks
from nitless.review import local_history
from nitless.review.local import review_and_remember, review_answers, write_requests

P = ParamSpec("P")
Base = Annotated[str, Field(description="Compare with this revision. By default the default branch.")]
Folder = Annotated[str, Field(description="Another checkout than the project's, such as a git worktree.")]

_ROOM = 15_000
_INSTRUCTIONS = (
    "nitless reviews code. Call `impact` before you change a shared name, and after editing. "
    "Call `review` before you commit or push, and `findings` to work on a pull request's review."
)


class Tools:
    """The tools of one server, which works on `folder` unless a call names another.

    `bot` is no tool's argument, so that an agent cannot be talked into trusting a stranger's comments.
    """

    def __init__(self, folder: Path, layers: SettingsLayers, bot: str | None) -> None:
        self._folder, self._layers, self._bot = folder, layers, bot
        self._pages: dict[str, list[str]] = {}  # The last review request for each `repo`.

    async def review(
        self,
        base: Base = "",
        paths: Annotated[tuple[str, ...], Field(description="Review only these files or folders.")] = (),
        answers: Annotated[
            tuple[dict[str, Any] | str, ...], Field(description="Your JSON answers, one for each request, in one call.")
        ] = (),
        page: Annotated[int, Field(ge=1, description="A further page of the last request.")] = 1,
        self_review: Annotated[bool, Field(description="Be the reviewer even if a model is configured.")] = False,
        repo: Folder = "",
    ) -> str:
        """Review this branch and its uncommitted work for bugs.

        If nitless has a model, this returns findings. If not, it returns a review request: do what that says, then
        call again with `answers` to have them checked and reported. Edit no file between the two calls.
        """
        if page > 1 and not answers:
            if page > len(pages := self._pages.get(repo, [])):
                raise UsageError(f"There is no page {page}. Call `review` without `page` to get a request.")
            return pages[page - 1]
        async with open_review(self._folder / repo, self._layers, base or None, paths) as (review, runtime):
            if answers:
                texts = [answer if isinstance(answer, str) else json.dumps(answer) for answer in answers]
                return report_text(await review_answers(review, runtime, texts))
            if not self_review and choose_endpoint(review.settings, runtime.env):
                return report_text(await review_and_remember(review, runtime))
            requests, report = await write_requests(review, runtime)
        self._pages[repo] = request_pages(requests)
        return self._pages[repo][0] if requests else report_text(report)

    async def impact(
        self,
        name: Annotated[str, Field(description="A function, type or constant, such as `Cart.total`.")] = "",
        base: Base = "",
        type_check: Annotated[bool, Field(description="Also run type checkers, which takes seconds.")] = False,
        repo: Folder = "",
    ) -> str:
        """Find who uses what you changed, and which callers and imports are broken now. Fast, and uses no model.

        With `name`, list the uses of a definition that you are about to change.
        """
        folder = self._folder / repo
        if name:
            return await asyncio.to_thread(uses_text, folder, self._layers, name)
        return impact_text(
            await asyncio.to_thread(change_impact, folder, self._layers, base or None, type_check=type_check)
        )

    async def findings(
        self,
        pull_url: Annotated[str, Field(description="The address of a pull request.")] = "",
        repo: Folder = "",
    ) -> str:
        """List the open findings of a pull request, or without `pull_url` of the last local review. Uses no model."""
        if pull_url:
            return open_findings_text(await fetch_findings(pull_url, self._layers, os.environ, self._bot), _ROOM)
        with open_clone(self._folder / repo) as clone:
            last, earlier = local_history.open_findings(data_folder(os.environ), clone)
        text = blocks(f"{count(len(last), 'open finding')} from the last local review.", findings_text(last, _ROOM))
        if not earlier:
            return text
        heading = "Earlier reviews, with another model or other settings, left these. They may be fixed by now:"
        return blocks(text, heading, findings_text(earlier, max(_ROOM - len(text), 0)))

    async def dismiss(
        self,
        ids: Annotated[tuple[str, ...], Field(min_length=1, description="The ids that `review` gave.")],
        reason: Annotated[str, Field(description="Why they are wrong or intended.")],
        repo: Folder = "",
    ) -> str:
        """Dismiss findings of a local review that you have checked and found wrong, so that they do not come back."""
        with open_clone(self._folder / repo) as clone:
            dismissed = local_history.dismiss(data_folder(os.environ), clone, ids, reason=reason)
        return f"Dismissed {count(len(dismissed), 'finding')}. Tell the user which, and why."


def serve(folder: Path, layers: SettingsLayers, bot: str | None) -> None:
    """While it runs, the SDK diverts stdout, so nothing but the protocol can reach the client."""
    server = MCPServer("nitless", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING")
    tools = Tools(folder, layers, bot)
    reads = ToolAnnotations(read_only_hint=True)
    records = ToolAnnotations(read_only_hint=False, destructive_hint=False)
    listed: list[tuple[Callable[..., Awaitable[str]], ToolAnnotations]] = [
        (tools.review, records),
        (tools.impact, reads),
        (tools.findings, reads),
        (tools.dismiss, records),
    ]
    for tool, hints in listed:
        server.add_tool(
            _with_errors(tool), description=inspect.getdoc(tool), annotations=hints, structured_output=False
        )
    server.run()


def _with_errors(tool: Callable[P, Awaitable[str]]) -> Callable[P, Awaitable[str]]:
    """The SDK hides the message of any other exception from the agent."""

    @functools.wraps(tool)
    async def run(*args: P.args, **kwargs: P.kwargs) -> str:
        try:
            return await tool(*args, **kwargs)
        except Exception as error:
            raise ToolError(one_line(describe_error(error), 2000)) from error

    return run
