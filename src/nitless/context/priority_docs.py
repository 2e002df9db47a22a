"""The documents that a review always reads."""

import posixpath
from collections.abc import Collection, Iterator, Sequence

from nitless.context.excerpts import GAP, MAX_CHANGED_WIDTH, numbered
from nitless.context.parts import cost
from nitless.core.change import Change
from nitless.core.context import Excerpt
from nitless.core.ignore import Ignored
from nitless.core.settings import Settings
from nitless.core.text import CHARS_PER_TOKEN, split_lines
from nitless.git.repo import Repo

FLOOR = 0.1  # Their share of a part, which related files cannot take.
CUT = f"\n{GAP} The rest does not fit."


def load(repo: Repo, change: Change, settings: Settings, shown: Collection[str]) -> list[Excerpt]:
    names = [posixpath.normpath(name.strip().replace("\\", "/")).lstrip("/") for name in settings.priority_docs]
    spellings = [(name, name.lower(), name.capitalize()) for name in names]
    found = (
        repo.read_through_links(change.revisions.head, [path for forms in spellings for path in forms]) if names else {}
    )
    ignored = Ignored(settings.ignore)
    docs = {}
    for forms in spellings:
        asked = next((form for form in forms if form in found), None)
        if asked and not any(ignored(path) or path in shown for path in (asked, found[asked][0])):
            path, text = found[asked]
            lines = split_lines(text.removeprefix("\ufeff")) if "\0" not in text else []
            docs[path] = "\n".join(numbered(lines, range(1, len(lines) + 1), MAX_CHANGED_WIDTH))
    return [Excerpt("priority_doc", path, "priority doc", text) for path, text in docs.items() if text]


def fit(docs: Sequence[Excerpt], tokens: int) -> Iterator[Excerpt]:
    """Short ones stay whole, and the long ones share what is left."""
    for index, doc in enumerate(sorted(docs, key=cost)):
        share = tokens // (len(docs) - index)
        if cost(doc) > share:
            why = f"{doc.why}, cut short"
            chars = (share - cost(Excerpt(doc.kind, doc.path, why, CUT))) * CHARS_PER_TOKEN
            start = doc.text[: max(chars, 0)].rpartition("\n")[0]
            if not start:
                continue
            doc = Excerpt(doc.kind, doc.path, why, start + CUT)
        tokens -= cost(doc)
        yield doc
