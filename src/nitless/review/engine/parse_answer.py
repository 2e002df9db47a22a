"""Parse a model's answer. A malformed finding is dropped alone. A malformed answer never counts as no findings."""

import json
import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from nitless.core.errors import InvalidReply
from nitless.core.finding import CodeLocation, Confidence, Finding, Severity
from nitless.core.report import DroppedFinding, FileNote
from nitless.core.text import clip, squeeze
from nitless.llm.messages import ModelReply
from nitless.llm.schema import NUMBER, TEXT, Schema, list_of, record

MAX_FINDINGS = 500
MAX_ANSWER_CHARS = 2_000_000
PROMPT_CUT = "the server cut the prompt short; set context_window to its real window, or raise OLLAMA_CONTEXT_LENGTH"
_MAX_STARTS = 200
_OBJECT_START = re.compile(r'\{\s*"')
_LIST_START = re.compile(r'"findings"\s*:\s*\[')
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)  # Models put raw newlines and tabs in strings.

NonBlank = Annotated[str, Meta(pattern=r"\S")]
Judgement = Literal["stands", "refuted", "duplicate"]


class _Required(Struct):
    file: NonBlank
    line: Annotated[int, Meta(ge=0, le=10**9)]
    quote: NonBlank
    title: NonBlank
    category: NonBlank
    severity: Severity
    confidence: Confidence
    failure_scenario: NonBlank


class Ruling(Struct, frozen=True):
    """The model's decision in verification on one candidate finding, whose number is `id`."""

    id: int
    ruling: Judgement
    reason: str = ""


class ReviewAnswer(Struct, frozen=True):
    """A parsed answer. `fixed` holds fingerprints of earlier findings. `flaw` says why it may be incomplete."""

    summary: str = ""
    findings: tuple[Finding, ...] = ()
    dropped: tuple[DroppedFinding, ...] = ()
    fixed: tuple[str, ...] = ()
    flaw: str | None = None
    walkthrough: tuple[FileNote, ...] = ()


def _choice(literal: Any) -> Schema:
    return {"type": "string", "enum": list(get_args(literal))}


def _or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


_FINDING = record(
    file=TEXT,
    line=NUMBER,
    end_line=NUMBER,
    quote=TEXT,
    failure_scenario=TEXT,
    title=TEXT,
    category=TEXT,
    severity=_choice(Severity),
    confidence=_choice(Confidence),
    suggestion=TEXT,
    replacement=_or_null(TEXT),
    introduced={"type": "boolean"},
    cause=_or_null(record(file=TEXT, line=NUMBER)),
    rule=_or_null(TEXT),
    repeats=_or_null(TEXT),
)
# Verification uses this schema too, because a different schema would miss the provider's prompt cache.
SCHEMA = record(
    summary=TEXT,
    findings=list_of(_FINDING),
    fixed=list_of(TEXT),
    rulings=list_of(record(id=NUMBER, reason=TEXT, ruling=_choice(Judgement))),
    walkthrough=list_of(record(file=TEXT, group=TEXT, change=TEXT, check=TEXT)),
)


def read_answer(reply: ModelReply) -> ReviewAnswer:
    text = reply.message.text
    whole = find_object(text, "findings")
    items = whole["findings"] if whole else list(islice(_complete_items(text), MAX_FINDINGS + 1))
    # A cut-off answer is flawed even if it holds a whole object: that may be a draft, or the prompt's example.
    flaw = "the model's answer was cut off; raise max_output_tokens" if reply.cut_off else None
    if flaw and not items:
        raise InvalidReply(flaw)
    if not flaw and not whole:
        raise InvalidReply('the answer held no JSON object with a "findings" list')
    results = [_finding(item, reply.model) for item in items[:MAX_FINDINGS]]
    findings = tuple(result for result in results if isinstance(result, Finding))
    dropped = tuple(result for result in results if isinstance(result, DroppedFinding))
    if dropped and not findings:
        raise InvalidReply(f"no finding fitted the schema: {dropped[0].detail}")
    if len(items) > MAX_FINDINGS:
        flaw = f"the model gave more than {MAX_FINDINGS} findings"
    if reply.prompt_cut:
        flaw = PROMPT_CUT
    summary = _optional(whole or {}, "summary", str) or ""
    fixed = _optional(whole or {}, "fixed", tuple[str, ...]) or ()
    notes = map(_file_note, (_optional(whole or {}, "walkthrough", list) or [])[:MAX_FINDINGS])
    return ReviewAnswer(clip(summary.strip(), 1500), findings, dropped, fixed, flaw, tuple(filter(None, notes)))


def read_rulings(reply: ModelReply) -> tuple[Ruling, ...]:
    whole = find_object(reply.message.text, "rulings") or {}
    if not (rulings := tuple(filter(None, map(_ruling, whole.get("rulings", ()))))):
        raise InvalidReply('the answer held no valid "rulings" list')
    return rulings


def find_object(text: str, key: str) -> dict[str, Any] | None:
    """The JSON object with a list under `key`, wherever it sits in the text. The last one that lists anything wins."""
    if len(text) > MAX_ANSWER_CHARS:
        raise InvalidReply(f"the answer was longer than {MAX_ANSWER_CHARS:,} characters")
    found: dict[str, Any] | None = None
    offset = 0
    for _ in range(_MAX_STARTS):
        if not (start := _OBJECT_START.search(text, offset)):
            break
        value, offset = _decode(text, start.start()) or (None, start.end())
        has_list = isinstance(value, dict) and isinstance(value.get(key), list)
        if value and has_list and (value[key] or not found or not found[key]):
            found = value
    # If another list failed to parse, an empty list only repeats the prompt's example and is not the answer.
    return None if found and not found[key] and re.search(rf'"{key}"\s*:\s*\[\s*\{{', text) else found


def _decode(text: str, start: int) -> tuple[Any, int] | None:
    """The value at `start`, and where it ends. Lone surrogates, which JSON allows and UTF-8 does not, are dropped."""
    try:
        value, end = _DECODER.raw_decode(text, start)
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="ignore")), end
    except (ValueError, RecursionError):
        return None


def _complete_items(text: str) -> Iterator[Any]:
    """The complete items of the last "findings" list, for an answer that was cut off."""
    starts = list(_LIST_START.finditer(text))
    if not starts:
        return
    offset = starts[-1].end()
    while gap := _BETWEEN_ITEMS.match(text, offset):
        decoded = _decode(text, gap.end())
        if decoded is None:
            return
        item, offset = decoded
        yield item


def _optional(fields: dict[str, Any], key: str, kind: Any) -> Any:
    """A field's value, or None if it is invalid: a bad optional field must not drop the finding."""
    try:
        return msgspec.convert(fields.get(key), kind, strict=False)
    except msgspec.ValidationError:
        return None


def _file_note(item: Any) -> FileNote | None:
    def text(key: str, limit: int) -> str:
        return clip(squeeze(_optional(item, key, str) or ""), limit)

    if not (isinstance(item, dict) and (file := _optional(item, "file", str)) and (change := text("change", 200))):
        return None
    return FileNote(posixpath.normpath(file), text("group", 60), change, text("check", 300))


def _ruling(item: Any) -> Ruling | None:
    fields = item if isinstance(item, dict) else {}
    number, judgement = _optional(fields, "id", int), (_optional(fields, "ruling", str) or "").strip().lower()
    known = next((word for word in get_args(Judgement) if word == judgement), None)
    reason = clip(_optional(fields, "reason", str) or "", 1000)
    return Ruling(number, known, reason) if known and number is not None else None


def _finding(item: Any, model: str) -> Finding | DroppedFinding:
    fields = item if isinstance(item, dict) else {}
    texts = {key: value for key, value in fields.items() if isinstance(value, str)}
    levels = {key: texts[key].strip().lower() for key in ("severity", "confidence", "category") if key in texts}
    try:
        required = msgspec.convert(fields | levels, _Required, strict=False)
    except msgspec.ValidationError as error:
        title, file = (clip(texts.get(key, ""), 200) for key in ("title", "file"))
        return DroppedFinding(title, "malformed", file and posixpath.normpath(file), detail=clip(str(error), 200))
    return Finding(
        file=clip(required.file, 4096),
        line=required.line,
        end_line=max(_optional(fields, "end_line", int) or 0, required.line),
        title=clip(squeeze(required.title), 200),
        category=clip(squeeze(required.category), 40),
        severity=required.severity,
        confidence=required.confidence,
        failure_scenario=clip(required.failure_scenario.strip(), 3000),
        quote=required.quote,
        suggestion=clip(texts.get("suggestion", "").strip(), 3000),
        replacement=texts.get("replacement") or None,
        introduced=_optional(fields, "introduced", bool) is not False,
        cause=_optional(fields, "cause", CodeLocation),
        rule=texts.get("rule") or None,
        repeats=texts.get("repeats") or None,
        model=model,
    )
