"""Fill a template. Everything is escaped, and characters that could disguise text are made visible."""

import functools
import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from nitless import __version__
from nitless.core.text import printable

if TYPE_CHECKING:
    from jinja2 import Environment

STATIC = Path(__file__).with_name("static")


def render(template: str, /, **values: object) -> str:
    return printable(_environment().get_template(template).render(values))


def version_of(*values: object) -> str:
    """A hash that a form sends back, to show what its page was made from. Never pass it a secret."""
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:16]


@functools.cache
def _environment() -> "Environment":
    import jinja2  # Imported at the first page view, to keep start-up fast.

    from nitless.server.web import formats

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= formats.FILTERS
    environment.globals |= {"asset": _asset, "version": __version__, "version_of": version_of}
    return environment


@functools.cache
def _asset(name: str) -> str:
    """The address changes with the content, so a browser may keep it for good."""
    return f"/static/{name}?{hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:10]}"
