"""The documents that a review always reads."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from nitless.analysis.paths import spellings
from nitless.config.settings import Settings
from nitless.context.layout.numbered_lines import GAP, MAX_DATA_WIDTH, MAX_WIDTH, numbered
from nitless.context.layout.splitting import cost
from nitless.core.change import Change
from nitless.core.context import Excerpt
from nitless.core.ignore import withheld
from nitless.core.secrets import redact_file
from nitless.core.text import CHARS_PER_TOKEN, split_lines
from nitless.git.repo import Repo

RESERVED_SHARE = 0.1  # The share of a part that is kept for priority docs, which related files cannot take.
# The most to show of the default README. Its start says what the project is, and the rest seldom helps.
_README_TOKENS = 400
_BADGE_OR_LINK = re.compile(r"\s*(?:\[?!\[|<[/!a-z]|&nbsp;|\[[^\]]+\]: |[-*] \[[^\]]+\]\(#)")
_WHY = "priority doc"
_CUT_NOTE = f"\n{GAP} The rest does not fit."


def load(repo: Repo, change: Change, settings: Settings, shown: Collection[str]) -> list[Excerpt]:
    """`shown` are the documents that the prompt has in full already."""
    wanted = [spellings(name) for name in settings.priority_docs]
    found = repo.read_through_links(change.revisions.head, chain.from_iterable(wanted))
    ignored = withheld(settings.ignore, {file.path for file in change.files})
    is_default = settings.priority_docs == Settings().priority_docs
    docs = {}
    for paths in wanted:
        asked = next((form for form in paths if form in found), None)
        if asked is None:
            continue
        path, text = found[asked]
        if "\0" in text or any(ignored(name) or name in shown for name in (asked, path)):
            continue
        lines = split_lines(redact_file(text, path).removeprefix("\ufeff"))
        if is_default:
            lines = ["" if _BADGE_OR_LINK.match(line) else line for line in lines]
        docs[path] = "\n".join(numbered(lines, range(1, len(lines) + 1), MAX_WIDTH if is_default else MAX_DATA_WIDTH))
    excerpts = [Excerpt("priority_doc", path, _WHY, text) for path, text in docs.items() if text]
    return list(fit(excerpts, _README_TOKENS)) if is_default else excerpts


def is_whole(doc: Excerpt) -> bool:
    return doc.why == _WHY


def fit(docs: Sequence[Excerpt], tokens: int) -> Iterator[Excerpt]:
    """Cuts the documents to fit `tokens`. Short ones stay whole, and the long ones share what is left."""
    for index, doc in enumerate(sorted(docs, key=cost)):
        share = tokens // (len(docs) - index)
        if cost(doc) > share:
            why = f"{_WHY}, cut short"
            chars = (share - cost(Excerpt(doc.kind, doc.path, why, _CUT_NOTE))) * CHARS_PER_TOKEN
            start = doc.text[: max(chars, 0)].rpartition("\n")[0]
            if not start:
                continue
            doc = Excerpt(doc.kind, doc.path, why, start + _CUT_NOTE)
        tokens -= cost(doc)
        yield doc
