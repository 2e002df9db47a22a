"""Classify a file by its path: test, sample, vendored, document and so on."""

import posixpath
import re
from functools import lru_cache

_TEST = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|testing|\w+\.Tests?|\w*Tests?)/|(?:^|/)test_[^/]*$"
    r"|(?:[._-](?:test|spec)s?|[a-z]Tests?)\.\w+$"
)
_SAMPLE = re.compile(r"(?:^|/)(?:test[-_]?data|_*fixtures?_*|__snapshots__)/", re.IGNORECASE)
_VENDORED = re.compile(r"deps/|(?:.*?/)??(?:node_modules|_?vendor(?:ed)?|third[-_]?party|Pods)/")
_DOC = re.compile(r"\.(?:mdx?|markdown|rst|adoc|json)$", re.IGNORECASE)
_PROSE = re.compile(r"\.(?:mdx?|markdown|rst|adoc|txt)$|(?:^|/)[\dA-Z_-]+$")
_NOISE = re.compile(
    r"(?:^|/)(?:change(?:log|s)|history|news|\d*-?release[-_]?notes)\b|[.-]lock\b|\.(?:min\.\w+|map|svg|snap|sum)$",
    re.I,
)


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_sample(path: str) -> bool:
    """Whether this is test data or a fixture, whose code need not work."""
    return bool(_SAMPLE.search(path))


def vendor_folder(path: str) -> str | None:
    return _vendor_folder(path[: path.rfind("/") + 1])


@lru_cache(maxsize=256)  # A search calls this for every file, so each folder repeats.
def _vendor_folder(folder: str) -> str | None:
    found = _VENDORED.match(folder)
    return found[0] if found else None


def is_doc(path: str) -> bool:
    return bool(_DOC.search(path))


def is_prose(path: str) -> bool:
    return bool(_PROSE.search(path))


def is_noise(path: str) -> bool:
    """Whether this is a changelog, which names old things on purpose, or generated, like a lock file."""
    return bool(_NOISE.search(path))


def spellings(name: str) -> list[str]:
    """The paths to try for a file named in the settings, in several letter cases. The likeliest is first."""
    path = posixpath.normpath(name.strip().replace("\\", "/")).lstrip("/")
    folder, file = posixpath.split(path)
    stem, suffix = posixpath.splitext(file)
    forms = (file, file.lower(), file.capitalize(), stem + suffix.upper())
    return [*(posixpath.join(folder, form) for form in forms), path.lower(), path.capitalize()]
