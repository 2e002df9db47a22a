"""Small facts about text that many packages share."""

CHARS_PER_TOKEN = 4


def estimate_tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)


def decode(data: bytes) -> str:
    return data.decode(errors="replace")


def split_lines(text: str) -> list[str]:
    """Lines as git counts them: only LF ends one, and a CR stays in the line."""
    return text.removesuffix("\n").split("\n") if text else []


def squeeze(text: str) -> str:
    return " ".join(text.split())


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
