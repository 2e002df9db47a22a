"""The most tokens that a prompt can take, worked out without the model's tokenizer.

Tokenizers cut text into pieces much as `PIECE` does, start with a token for each byte, and merge neighbours while
their vocabulary allows. Only the commonest merges are assumed here, so no text can be made to look cheaper than it is.
"""

import math
import re
from collections import Counter
from functools import cache, lru_cache
from pathlib import Path

from nitless.core.text import CHARS_PER_TOKEN
from nitless.llm import families

# Prompts are sized at four characters a token, but dense code can take a token for every three.
DENSITY = 4 / 3
TIGHTNESS = 0.85  # For ordinary code, a size at `DENSITY` is about this share of the bound.
PIECE = re.compile(
    rb"""[ ]?[A-Z]?[a-z]+ | [ ]?[A-Z]+(?![a-z])  # A word.
       | [ ]{2,8}(?=[ ])                         # An indent.
       | [ ]?[!-/:-@\[-`{-~]+                    # Punctuation.
    """,
    re.VERBOSE,
)
COMMON_TOKENS = Path(__file__).with_name("common_tokens.txt")  # Written by `python -m benchmarks.token_bound --write`.
_BLOCK_BYTES = 2**14


def most_tokens(prompt: bytes, model: str) -> int:
    blocks = (prompt[start : start + _BLOCK_BYTES] for start in range(0, len(prompt), _BLOCK_BYTES))
    tokens = max(len(prompt) / CHARS_PER_TOKEN * DENSITY, sum(map(_most_in_block, blocks)))
    return min(math.ceil(tokens * families.token_factor(model)), len(prompt))


@lru_cache(maxsize=256)  # Each call of a conversation starts with the blocks of the call before it.
def _most_in_block(block: bytes) -> int:
    return len(block) - sum(_fewest_merges(piece) * times for piece, times in Counter(PIECE.findall(block)).items())


def _fewest_merges(piece: bytes) -> int:
    """Two bytes that form a token never stay apart, and one merge uses up at most three such pairs."""
    common = _common_tokens()
    if piece in common or piece.isspace():
        return len(piece) - 1
    return math.ceil(sum(piece[start : start + 2] in common for start in range(len(piece) - 1)) / 3)


@cache
def _common_tokens() -> frozenset[bytes]:
    return frozenset(COMMON_TOKENS.read_bytes().splitlines())
