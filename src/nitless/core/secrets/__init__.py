"""Find secrets, and mask them in whatever leaves: prompts, comments, reports, logs and the database."""

from nitless.core.secrets.files import is_secret_file
from nitless.core.secrets.known import MASK, masked, secret_variables
from nitless.core.secrets.masking import (
    redact,
    redact_data,
    redact_file,
    redact_hunks,
    redact_output,
    redact_patch,
    redact_prompt,
    redacted_json,
)
from nitless.core.secrets.remembered import remembering
from nitless.core.secrets.scanner import safe_cut
from nitless.core.secrets.yaml_blocks import without_opening_block

STILL_TO_ROTATE = "It must still be rotated, since it was committed."

__all__ = [
    "MASK",
    "STILL_TO_ROTATE",
    "is_secret_file",
    "masked",
    "redact",
    "redact_data",
    "redact_file",
    "redact_hunks",
    "redact_output",
    "redact_patch",
    "redact_prompt",
    "redacted_json",
    "remembering",
    "safe_cut",
    "secret_variables",
    "without_opening_block",
]
