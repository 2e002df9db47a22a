"""One line for each record, as JSON or as text. Pass values in `extra`; keep the message the same each time."""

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
    """A log formatter that masks secrets, which libraries and errors that quote code could otherwise leak."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._secrets: set[str] = set()

    def mask_secrets_of(self, config: Config) -> None:
        """A secret that was replaced stays on the list: it may still work."""
        self._secrets = {*self._secrets, *_secrets(config)}

    def format(self, record: logging.LogRecord) -> str:
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD and value is not None}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        # The one-time link of a first start is logged on purpose.
        fields = redact_data(json.loads(json.dumps(fields, default=str)), keep=("link",))
        message = redact(record.getMessage())
        time, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        if self._as_json:
            header = {"time": time.isoformat(timespec="milliseconds"), "level": level, "message": message}
            line = json.dumps(header | fields)
        else:
            pairs = (f"{name}={json.dumps(value)}" for name, value in fields.items())
            line = " ".join((f"{time:%H:%M:%S} {level:7}", json.dumps(message)[1:-1], *pairs))
        return masked(line, self._secrets)


def start_logging(config: Config, *, verbose: bool) -> Formatter:
    log_format, handler = config.service.log_format, logging.StreamHandler()
    formatter = Formatter(as_json=log_format == "json" if log_format else not sys.stderr.isatty())
    formatter.mask_secrets_of(config)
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
