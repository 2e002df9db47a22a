"""Real tokenizers' counts as a share of the bound that nitless reserves for. Above 1, the bound is too low.

Install tiktoken and tokenizers, and run from the project's root: python -m benchmarks.token_bound [TOKENIZER_JSON ...]
With --write, it first rebuilds the list of common tokens from three vocabularies of tiktoken (OpenAI, MIT licence).
"""

import base64
import random
import string
import sys
import sysconfig
from pathlib import Path

import tiktoken
from tokenizers import Tokenizer

from nitless.llm.token_bound import COMMON_TOKENS, PIECE, most_tokens

ENCODINGS = ("cl100k_base", "o200k_base", "p50k_base")
COMMONEST = 30_000  # Of the first encoding, whose ranks follow frequency.


def write_common_tokens(encodings):
    shared = set.intersection(*(set(encoding.token_byte_values()) for encoding in encodings))
    pieces = (token for token in shared if len(token) > 1 and PIECE.fullmatch(token))
    common = [token for token in pieces if len(token) == 2 or encodings[0].encode_single_token(token) < COMMONEST]
    COMMON_TOKENS.write_bytes(b"".join(token + b"\n" for token in sorted(common)))


def texts():
    chance, common = random.Random(1), COMMON_TOKENS.read_text().splitlines()
    syllables = [consonant + vowel for consonant in "qxzjvkwb" for vowel in "aeiouy"]
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return {
        "Python": "".join(file.read_text(errors="replace")[:3000] for file in library),
        "Markdown": "".join(file.read_text() for file in sorted(Path("docs").glob("*.md"))),
        "invented words": " ".join("".join(chance.choices(syllables, k=4)) for _ in range(5000)),
        "random letters": "".join(chance.choices(string.ascii_lowercase + " ", k=40_000)),
        "random ASCII": "".join(chance.choices(string.printable, k=40_000)),
        "base64": base64.b64encode(chance.randbytes(30_000)).decode(),
        "random two-byte letters": "".join(chr(chance.randrange(0x100, 0x7FF)) for _ in range(9000)),
        "short common tokens": "".join(chance.choices([each for each in common if len(each) < 5], k=20_000)),
        "short common words": "".join(chance.choices([w for w in common if len(w) < 5 and w[0] == " "], k=20_000)),
    }


def main(arguments):
    encodings = [tiktoken.get_encoding(name) for name in ENCODINGS]
    if "--write" in arguments:
        write_common_tokens(encodings)
    encoders = {encoding.name: encoding.encode_ordinary for encoding in encodings}
    encoders |= {Path(file).name: Tokenizer.from_file(file).encode for file in arguments if file != "--write"}
    for name, text in texts().items():
        bound = most_tokens(text.encode(), "")
        shares = ", ".join(f"{encoder} {len(encode(text)) / bound:.2f}" for encoder, encode in encoders.items())
        print(f"{name}: {len(text.encode()) / bound:.2f} bytes a token; {shares}")


if __name__ == "__main__":
    main(sys.argv[1:])
