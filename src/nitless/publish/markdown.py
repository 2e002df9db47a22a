"""Markdown building blocks that adapt to what a forge can show."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from nitless.core.finding import CodeLocation, Finding
from nitless.core.pulls import Capabilities
from nitless.core.text import clip, count
from nitless.publish.sanitise import code_span, line

PLAIN_FILE = Capabilities(
    max_body=700_000, html=True, mermaid=True, ranges=False, suggestions=None, resolves_threads=False
)


class MarkdownStyle(Struct, frozen=True):
    """Renders folds, links and bylines in the Markdown that one forge supports."""

    capabilities: Capabilities = PLAIN_FILE
    url: Callable[[CodeLocation], str] | None = None

    def fold(self, title: str, body: str) -> str:
        """A collapsible section. `title` is not escaped, so it must be trusted text."""
        if not body:
            return ""
        return (
            f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
            if self.capabilities.html
            else f"**{title}**\n\n{body}"
        )

    def link(self, site: CodeLocation) -> str:
        text = code_span(f"{clip(site.file, 300)}:{site.line}")
        return f"[{text}]({_safe_url(self.url(site))})" if self.url else text

    def byline(self, model: str) -> str:
        text = f"nitless · {line(clip(model, 200))}"
        return f"<sub>{text}</sub>" if self.capabilities.html else text

    def item(self, finding: Finding, url: str = "") -> str:
        where = self.link(CodeLocation(finding.file, finding.line, finding.side))
        thread = f" ([comment]({_safe_url(url)}))" if url else ""
        return f"- **{finding.severity}** {line(finding.title)} at {where}{thread}"


def blocks(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def rows_that_fit(rows: Sequence[str], room: int, noun: str, separator: str = "\n") -> str:
    """As many whole rows as fit, and how many did not."""
    kept = []
    for row in rows:
        room -= len(row) + len(separator)
        if room < 0:
            break
        kept.append(row)
    left = len(rows) - len(kept)
    return blocks(separator.join(kept), f"{count(left, f'more {noun}')} left out for length." if left else "")


def _safe_url(url: str) -> str:
    return url.replace("(", "%28").replace(")", "%29").replace(" ", "%20")
