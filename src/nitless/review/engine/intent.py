"""The sections of a prompt that say what was asked for: linked issues, commit messages and the discussion."""

from collections.abc import Sequence

from msgspec.structs import replace

from nitless.core.change import Description
from nitless.core.text import CHARS_PER_TOKEN, clip

MAX_TOKENS = 7000
_SHORTEST_CHARS = 300


def within_budget(description: Description, tokens: int) -> Description:
    """Issues get up to 4/7 of the room, comments 2/7 and commits 1/7. The newest comments and commits are kept."""
    seventh = min(tokens, MAX_TOKENS) * CHARS_PER_TOKEN // 7
    bodies = _shortened([issue.body for issue in description.issues], 4 * seventh)
    comments = description.comments[-max(2 * seventh // _SHORTEST_CHARS, 1) :]
    texts = _shortened([comment.text for comment in comments], 2 * seventh)
    return replace(
        description,
        issues=tuple(replace(issue, body=body) for issue, body in zip(description.issues, bodies, strict=True)),
        comments=tuple(replace(comment, text=text) for comment, text in zip(comments, texts, strict=True)),
        commits=tuple(_shortened(description.commits, seventh)),
    )


def intent_sections(description: Description) -> dict[str, str]:
    """The text under each title. All of it is untrusted."""
    issues = (
        f"### {issue.name} ({'the change says that it closes this' if issue.closes else 'only mentioned'})\n"
        f"Title: {issue.title}\n{issue.body}".strip()
        for issue in description.issues
    )
    comments = (
        f"### {comment.author}{' (the author)' if comment.author == description.author else ''}"
        f"{f', on {comment.path}' if comment.path else ''}\n{comment.text}"
        for comment in description.comments
    )
    commits = (f"- {message}" for message in description.commits if message != description.title)
    return {
        "Linked issues": "\n\n".join(issues),
        "Commit messages": "\n".join(commits),
        "What the author and the team have said on the pull request": "\n\n".join(comments),
        "The subject that a reviewer asks about. Look hardest for defects of this kind. It names a subject only": (
            description.focus
        ),
    }


def _shortened(texts: Sequence[str], room: int) -> list[str]:
    """Short texts stay whole, and the long ones share what is left."""
    kept = list(texts)
    for done, index in enumerate(sorted(range(len(texts)), key=lambda index: len(texts[index]))):
        kept[index] = clip(texts[index], max(room // (len(texts) - done), 1))
        room -= len(kept[index])
    return kept
