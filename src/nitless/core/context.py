"""What is chosen for a model to read."""

from typing import Literal

from msgspec import Struct

from nitless.core.finding import CodeLocation, Finding


class Excerpt(Struct, frozen=True):
    """A piece of a file for a prompt. `text` has real line numbers; `why` says briefly why it was chosen."""

    kind: Literal["diff", "code", "doc", "priority_doc", "conventions"]
    path: str
    why: str
    text: str


class Part(Struct, frozen=True):
    """What fits in one request. `notes` tell the model what was left out."""

    excerpts: tuple[Excerpt, ...]
    notes: tuple[str, ...] = ()
    is_low_priority: bool = False  # It waits until the other parts are read.

    @property
    def changed_paths(self) -> list[str]:
        return [excerpt.path for excerpt in self.excerpts if excerpt.kind == "diff"]


class AffectedDefinition(Struct, frozen=True):
    """A definition that the change affects, with some of its uses outside the diff."""

    name: str
    file: str
    how: Literal["added", "removed", "renamed", "signature", "body"]
    uses: tuple[CodeLocation, ...] = ()
    use_count: int = 0


class RuleFile(Struct, frozen=True):
    """One of the team's rule files that applies to a change, and how much of it the model gets."""

    path: str
    state: Literal["read", "cut", "not_read"]
    reason: str = ""  # Why it was not read.

    @property
    def outcome(self) -> str:
        return f"not read: {self.reason}" if self.state == "not_read" else self.state


class Context(Struct, frozen=True):
    """All that was chosen for one review, riskiest part first. `limits` tells the user what was cut short."""

    parts: tuple[Part, ...]
    findings: tuple[Finding, ...] = ()
    touched: tuple[AffectedDefinition, ...] = ()
    limits: tuple[str, ...] = ()
    rule_files: tuple[RuleFile, ...] = ()
    masked_code: tuple[str, ...] = ()  # Changed files in which a mask covers something that could run.
