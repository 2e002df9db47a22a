"""Read the messages of a change's commits."""

from nitless.core.text import clip, decode
from nitless.git.repo import Repo

MAX_MESSAGES = 30
_MAX_MESSAGE_CHARS = 4000
_MAX_LOG_BYTES = 2**20


def commit_messages(repo: Repo, base: str, head: str) -> tuple[str, ...]:
    """The latest ones, oldest first, without merges."""
    log, _ = repo.run_up_to(
        _MAX_LOG_BYTES, "log", "-z", "--no-merges", f"-{MAX_MESSAGES}", "--format=%B", f"{base}..{head}"
    )
    messages = (clip(message.strip(), _MAX_MESSAGE_CHARS) for message in reversed(decode(log).split("\0")))
    return tuple(dict.fromkeys(filter(None, messages)))
