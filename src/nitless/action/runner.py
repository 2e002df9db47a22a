"""Talk to the Actions runner: its output files and its workflow commands."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_MAX_SUMMARY_BYTES = 1_000_000  # The runner discards a summary that is over 1 MiB.


@contextmanager
def workflow_commands_disabled() -> Iterator[None]:
    """The runner would otherwise obey any `::command::` that a file name or a model got into the log."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"::{token}::", flush=True)


def annotate(level: str, message: str) -> None:
    text = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A").replace("##[", "# #[")
    print(f"::{level} title=nitless::{text}", flush=True)


def set_outputs(env: Mapping[str, str], outputs: Mapping[str, str]) -> None:
    end = secrets.token_hex(16)
    _append(env.get("GITHUB_OUTPUT"), "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items()))


def add_summary(env: Mapping[str, str], markdown: str) -> None:
    fitting = markdown.encode()[:_MAX_SUMMARY_BYTES].decode(errors="ignore")
    _append(env.get("GITHUB_STEP_SUMMARY"), f"{fitting}\n")


def _append(path: str | None, text: str) -> None:
    if path:
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)
