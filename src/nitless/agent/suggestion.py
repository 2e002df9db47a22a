"""Offer a small change to someone else's pull request as a one-click suggestion."""

from nitless.agent.host_checkout import HostCheckout
from nitless.core.events import ThreadPosition
from nitless.core.pulls import Capabilities
from nitless.core.secrets import redact_file
from nitless.core.text import printable, split_lines
from nitless.publish.sanitise import exact_block

_MAX_CHARS = 10_000


def suggestion(checkout: HostCheckout, position: ThreadPosition, capabilities: Capabilities) -> str | None:
    """The work as a suggestion. None unless it lies within the thread's lines, the only ones that can be replaced."""
    repo, tip = checkout.repo, checkout.base.tip
    if not (
        capabilities.suggestions
        and position.line
        and checkout.fork_point() == tip
        and checkout.paths() == [position.path]
    ):
        return None
    entries = [repo.entries(commit, [position.path]).get(position.path) for commit in (tip, checkout.files)]
    if len({entry and entry.mode for entry in entries}) != 1:
        return None
    old, new = (
        split_lines(repo.read(commit, [position.path]).get(position.path, "")) for commit in (tip, checkout.files)
    )
    first = position.start_line or position.line
    before, after = old[: first - 1], old[position.line :]
    lines = new[len(before) : len(new) - len(after)]
    text = "\n".join(line.removesuffix("\r") for line in lines)
    is_exact = position.line <= len(old) and new != old and [*before, *lines, *after] == new and lines != [""]
    if not is_exact or len(text) > _MAX_CHARS or printable(text) != text or "\ufffd" in text:
        return None
    if redact_file(text, position.path) != text:
        return None
    offsets = f":-{position.line - first}+0" if capabilities.suggestions == "offsets" else ""
    return exact_block(text, f"suggestion{offsets}") if lines else f"```suggestion{offsets}\n```"
