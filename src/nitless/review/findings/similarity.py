"""How alike two texts are, by the words that they share, in any script."""

import functools
import re
import unicodedata
from collections.abc import Iterator

_HAN = "\u3400-\u9fff\U00020000-\U0003ffff"
_HIRAGANA, _KATAKANA, _HANGUL = "\u3040-\u309f", "\u30a1-\u30fa\u30fc", "\uac00-\ud7a3"
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer.
_MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0980-\u0dff"  # `\w` leaves out accents and Indic vowel signs.
# Not compiled here: its ranges make that slow, and many reviews have no findings to compare.
_TOKEN = rf"""(?x)
    (?P<han>[{_HAN}]) | (?P<katakana>[{_KATAKANA}]+) | (?P<hangul>[{_HANGUL}]+) | (?P<unspaced>[{_UNSPACED}]+)
  | (?P<word>(?:[^\W{_HAN}{_HIRAGANA}{_KATAKANA}{_HANGUL}{_UNSPACED}]|[{_MARKS}])+)"""
_STOP_WORD = re.compile(
    r"an?|and|are|as|at|be|by|can|for|from|if|in|is|its?|may|of|on|or|th(?:e|at|is)|to|when|with"
    r"|[的了在是为為时時会會被对對和与與或将將中以当當]|при|для|если|что|это|когда|может"
)
_THAI_STOP_WORD = re.compile("การ|ความ|ที่|เมื่อ|ของ|และ|ทำให้|ใน|จะ|เป็น|ด้วย")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|s|e)$")
_CYRILLIC_ENDING = re.compile(r"(?<=\w{3})[\u0430\u0435\u0438\u0439\u043e\u0443\u044b\u044c\u044e\u044f]+$")
_STEM_LETTERS = 5


def similarity(one: str, other: str) -> float:
    """The share of both texts' words that they have in common, from 0 to 1."""
    first, second = _words(one), _words(other)
    return 2 * len(first & second) / (len(first) + len(second) or 1)


def overlap(one: str, other: str) -> float:
    """The share of the shorter text's words that the other has too."""
    first, second = _words(one), _words(other)
    return len(first & second) / (min(len(first), len(second)) or 1)


def plain_words(text: str) -> set[str]:
    """The words as written. A name is found even with no space around it, as in Chinese."""
    return {token[0] for token in re.finditer(_TOKEN, text)} | set(re.findall(r"\w+", text))


@functools.lru_cache(maxsize=2048)  # Every pair of findings is compared.
def _words(text: str) -> frozenset[str]:
    """Hiragana is left out: it mostly spells particles and endings."""
    tokens = re.finditer(_TOKEN, unicodedata.normalize("NFC", text).lower())
    return frozenset(stem for token in tokens if not _STOP_WORD.fullmatch(token[0]) for stem in _stems(token))


def _stems(token: re.Match[str]) -> Iterator[str]:
    word = token[0]
    if token.lastgroup == "unspaced":  # Finding the words takes a dictionary, so compare runs of three letters.
        for run in filter(None, _THAI_STOP_WORD.split(word)):
            yield from (run[start : start + 3] for start in range(max(len(run) - 2, 1)))
    elif token.lastgroup == "hangul":  # Particles are attached to the end of a word.
        yield word[:2]
    elif token.lastgroup != "word":
        yield word
    elif word.isascii():
        yield _ENDING.sub("", word)
    elif len(word) > 2:
        yield _CYRILLIC_ENDING.sub("", word)[:_STEM_LETTERS]
