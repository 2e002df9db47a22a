"""One line for each record, as JSON or as text. Pass facts in `extra`; keep the message the same each time."""

import json
import logging
import sys
from collections.abc import Iterator
from datetime import UTC, datetime

from nitless.config.loader import secret_settings
from nitless.core.secrets import masked, redact, redact_data, secret_variables
from nitless.service.config import ALL_SETTINGS, Config
from nitless.store.database import database_url

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class Formatter(logging.Formatter):
    """No code of ours logs a secret. Masking is for libraries, and for errors that quote code."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._secrets: set[str] = set()

    def blank_secrets_of(self, config: Config) -> None:
        """A secret that was replaced stays on the list: it may still work."""
        self._secrets = {*self._secrets, *_secrets(config)}

    def format(self, record: logging.LogRecord) -> str:
        facts = {name: value for name, value in vars(record).items() if name not in _STANDARD and value is not None}
        if record.exc_info:
            facts["traceback"] = self.formatException(record.exc_info)
        # The one-time link of a first start is logged on purpose.
        facts = redact_data(json.loads(json.dumps(facts, default=str)), keep=("link",))
        message = redact(record.getMessage())
        time, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        if self._as_json:
            opening = {"time": time.isoformat(timespec="milliseconds"), "level": level, "message": message}
            line = json.dumps(opening | facts)
        else:
            pairs = (f"{name}={json.dumps(value)}" for name, value in facts.items())
            line = " ".join((f"{time:%H:%M:%S} {level:7}", json.dumps(message)[1:-1], *pairs))
        return masked(line, self._secrets)


def start_logging(config: Config, *, verbose: bool) -> Formatter:
    chosen, handler = config.service.log_format, logging.StreamHandler()
    formatter = Formatter(as_json=chosen == "json" if chosen else not sys.stderr.isatty())
    formatter.blank_secrets_of(config)
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("nitless").setLevel(logging.DEBUG if verbose else logging.INFO)
    dbos = logging.getLogger("dbos")
    dbos.handlers, dbos.propagate = [handler], False
    dbos.setLevel(logging.WARNING)
    return formatter


def _secrets(config: Config) -> Iterator[str]:
    yield from secret_variables(config.env)
    for values in config.every_layer():
        for kind in ALL_SETTINGS:
            yield from secret_settings(kind, values)
    yield database_url(config.service.database_url, config.data_folder).password or ""
