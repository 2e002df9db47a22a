"""What markers hold. Users keep these in their pull requests, so a field may be added but never changed."""

from msgspec import Struct

from nitless.core.change import Side
from nitless.core.finding import Confidence, Finding, Severity, Site, Source
from nitless.core.history import Reviewed
from nitless.core.text import clip

_QUOTE_CHARS = 1500
_SCENARIO_CHARS = 400


class StoredFinding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    fingerprint: str
    file: str
    line: int
    end_line: int
    title: str
    category: str
    severity: Severity
    confidence: Confidence
    failure_scenario: str
    quote: str
    scope: str = ""
    introduced: bool = True
    source: Source = "model"
    side: Side = "new"
    cause: Site | None = None
    rule: str | None = None
    model: str | None = None
    fixed: bool = False
    shown: bool = True

    @classmethod
    def of(cls, finding: Finding, *, fixed: bool = False, shown: bool = True) -> "StoredFinding":
        fields = {name: getattr(finding, name) for name in _SHARED}
        fields["quote"] = finding.quote[:_QUOTE_CHARS]
        fields["failure_scenario"] = clip(finding.failure_scenario, _SCENARIO_CHARS)
        return cls(**fields, fixed=fixed, shown=shown)

    @property
    def finding(self) -> Finding:
        return Finding(**{name: getattr(self, name) for name in _SHARED})


_SHARED = [name for name in StoredFinding.__struct_fields__ if name in Finding.__struct_fields__]


class Ledger(Struct, frozen=True, omit_defaults=True):
    """The status comment's marker. `kept` holds the findings that have no comment of their own."""

    runs: int = 0
    usd: float = 0
    charged: float = 0  # With estimates for calls of unknown cost. The cap counts this.
    reviewed: Reviewed | None = None
    kept: tuple[StoredFinding, ...] = ()
