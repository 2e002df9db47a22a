"""Failures that we expect. Each message is one line that names the cause and how to fix it."""

import logging


class NitlessError(Exception):
    """The work failed."""


class UsageError(NitlessError):
    """The arguments or settings are wrong, so the work never started."""


class GitError(NitlessError):
    """Git could not read or fetch what was asked for."""


class ForgeError(NitlessError):
    """A forge failed or refused."""


class NotFound(ForgeError):
    """The thing does not exist, or the token may not see it."""


class Forbidden(ForgeError):
    """The token lacks a permission. Trying again cannot help."""


class Rejected(ForgeError):
    """The forge will not take this content, such as an anchor outside the diff. Nothing was written."""


class WriteUnconfirmed(ForgeError):
    """A write may or may not have happened. Look for it before repeating it."""


class RateLimited(ForgeError):
    """The forge asks for a longer wait than the caller's retry policy allows. Nothing was written."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ModelError(NitlessError):
    """No model gave a usable answer."""


class UnknownModel(ModelError):
    """The endpoint does not serve the model."""


class InvalidReply(ModelError):
    """A model answered, but not in the form asked for."""


class ContextOverflow(ModelError):
    """The request is larger than the model's window. Send a smaller one."""


class OverBudget(ModelError):
    """The next call could pass the dollar cap, so it was not made."""


def describe_error(error: Exception) -> str:
    """One line for the user, from the catch-all where a job ends."""
    if isinstance(error, ExceptionGroup):  # From work done in parallel.
        return describe_error(error.exceptions[0])
    if isinstance(error, NitlessError):
        return str(error)
    logging.getLogger(__name__).info("An unexpected error:", exc_info=error)
    if isinstance(error, OSError):
        return f"{error}. Check that the disk has room, and that NITLESS_DATA_DIR and TMPDIR can be written."
    return f"Internal error ({error!r}). Run again with --verbose, and please report it."
