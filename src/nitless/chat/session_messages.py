"""Format a session's log entries as chat messages."""

from collections.abc import Callable, Sequence
from typing import assert_never

from nitless.chat.markdown import from_markdown
from nitless.chat.text import Span, Text, link, text_of
from nitless.core.sessions import (
    FORGE,
    AgentSaid,
    BranchPushed,
    CommandRun,
    DiffChanged,
    LogEntry,
    PromptQueued,
    Session,
    SessionClosed,
    SessionNotice,
    SessionPullOpened,
    SessionStarted,
    Speaker,
    ToolCalled,
    ToolReturned,
    TurnEnded,
    TurnStarted,
)
from nitless.core.text import clip, count, printable, squeeze

STEPS = (AgentSaid, ToolCalled, ToolReturned, DiffChanged)
SHOWN_STEPS = 12
_MAX_QUOTE = 1200
_OUTCOME_LABELS = {"done": "✅ Done", "stopped": "⏹️ Stopped", "failed": "❌ Failed", "refused": "⛔ Refused"}


def opening_message(session: Session, timeline_url: str | None) -> Text:
    """The message in the channel that starts a session's thread."""
    return text_of(
        *(Span(f"Session {session.id}", "bold"), " in ", _code(session.repo.name), ", asked for by "),
        *_speaker_name(session.started_by),
        f": {clip(squeeze(session.title), 200)}",
        *_link_line(session.topic.url if session.topic else None),
        *_link_line(timeline_url),
    )


def entry_message(entry: LogEntry, session: Session, platform: str, timeline_url: str | None, *, is_busy: bool) -> Text:
    """The entry as a message of its own, if it gets one. What was typed in this thread is not echoed."""
    match entry:
        case SessionStarted() if entry.by.origin == platform:
            name, repo = Span(f"Session {session.id}", "bold"), _code(session.repo.name)
            return text_of(name, " works on ", repo, ". Reply here to steer it.", *_link_line(timeline_url))
        case PromptQueued(prompt=prompt) if prompt.speaker.origin == platform:
            return text_of("Queued. It starts after this turn.") if is_busy else ()
        case PromptQueued(prompt=prompt):
            source = prompt.feedback or prompt
            verb = {"feedback": " left feedback", "automation": " set off an automation"}.get(prompt.kind, " asked")
            head = [*_speaker_name(prompt.speaker), verb, *([" at ", link(source.url)] if source.url else ()), "\n"]
            return text_of(*head, *from_markdown(clip(source.text, _MAX_QUOTE)))
        case CommandRun():
            head = (
                [] if entry.by.origin == platform else [*_speaker_name(entry.by), " said ", _code(entry.command), "\n"]
            )
            return text_of(*head, *from_markdown(entry.answer))
        case SessionNotice():
            return text_of("⚠️ " * entry.is_problem, *from_markdown(entry.text))
        case BranchPushed():
            return text_of("Pushed ", _code(entry.commit[:10]), " to ", _code(entry.branch), ".")
        case SessionPullOpened(pull=pull):
            return text_of(f"Opened pull request #{pull.number} ", link(pull.url))
        case TurnEnded():
            return from_markdown(entry.message)
        case SessionClosed():
            return text_of(f"This session is closed. {entry.reason} A new prompt takes it up again.")
        case SessionStarted() | TurnStarted() | AgentSaid() | ToolCalled() | ToolReturned() | DiffChanged():
            return ()
        case _:
            assert_never(entry)


def completion_message(ended: TurnEnded) -> Text:
    parts: list[str | Span] = [Span(_OUTCOME_LABELS.get(ended.outcome, "Withdrawn"), "bold")]
    if ended.outcome != "withdrawn":
        minutes, seconds = divmod(round(ended.seconds), 60)
        took = f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
        tokens = f"{ended.prompt_tokens:,} tokens in, {ended.completion_tokens:,} out"
        cost = "cost unknown" if ended.usd is None else f"${ended.usd:.2f}"
        parts.append(f" · {took} · {count(ended.calls, 'model call')} · {tokens} · {cost}")
    for note in ended.notes:
        parts += ["\n", *from_markdown(note)]
    return text_of(*parts, *_link_line(ended.url))


def progress_message(model: str, entries: Sequence[LogEntry], fits: Callable[[Text], bool], *, has_ended: bool) -> Text:
    """One message, edited as the turn goes on: as many of the latest steps as fit."""
    lines: list[list[str | Span]] = []
    running = None
    for entry in entries:
        match entry:
            case AgentSaid():
                lines.append(["💬 ", clip(squeeze(entry.text), 200)])
            case ToolCalled():
                running = ["▫️ " if has_ended else "⏳ ", f"{clip(entry.tool, 40)} ", _code(entry.summary)]
                lines.append(running)
            case ToolReturned() if running:
                running[0] = "✓ " if entry.ok else "✗ "
            case DiffChanged():
                lines.append(["✏️ changed ", _code(", ".join(entry.paths) or "nothing")])
    head: list[str | Span] = [Span("Worked" if has_ended else "Working", "bold"), " with ", _code(model)]
    for shown in range(min(len(lines), SHOWN_STEPS), 0, -1):
        latest = (part for line in lines[-shown:] for part in ("\n", *line))
        if fits(text := text_of(*head, "\n…" * (shown < len(lines)), *latest)):
            return text
    return text_of(*head)


def transcript(entry: LogEntry) -> str:
    """A step in full, for the file that ends a turn."""
    match entry:
        case AgentSaid():
            return printable(f"{entry.text.strip()}\n\n")
        case ToolCalled():
            return printable(f"▶ {entry.tool}: {entry.summary}\n")
        case ToolReturned():
            return printable(f"{entry.output.rstrip()}\n" + ("\n" if entry.ok else "(failed)\n\n"))
        case _:
            return ""


def _speaker_name(speaker: Speaker) -> list[str | Span]:
    origin = {FORGE: "", "web": " (in the web app)"}.get(speaker.origin, f" (on {speaker.origin.title()})")
    return [Span(clip(speaker.login, 100), "bold"), origin]


def _link_line(url: str | None) -> list[Span]:
    return [Span("\n"), link(url)] if url else []


def _code(text: str) -> Span:
    return Span(clip(squeeze(text), 120), "code")
