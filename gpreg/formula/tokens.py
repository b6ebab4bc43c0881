"""The tokens of a formula.

A name is one token however it is spelt (`x.2`, `np.log`, `lambda`, or anything in backticks), so a
tree never holds an attribute.
"""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

_NAME = r"(?:[^\W\d]|\.[^\W\d])(?:[\w.]|[^\x00-\x7f\s])*"
_PLAIN_NAME = re.compile(_NAME)
_TOKEN = re.compile(
    rf"""(?P<quoted>`[^`]+`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    |(?P<name>{_NAME})
    |(?P<symbol>%in%|%/%|%%|\*\*|//|[<>=!]=|\S)""",
    re.VERBOSE,
)
LITERALS = {"True": True, "False": False, "None": None, "TRUE": True, "FALSE": False, "NULL": None}
WORDS = frozenset({*LITERALS, "and", "or", "not", "in"})


class Token(NamedTuple):
    kind: str  # "name", "quoted", "string", "number" or "symbol"
    text: str


def quote(name: str) -> str:
    """A name as it is written in a formula."""
    return name if _PLAIN_NAME.fullmatch(name) and name not in WORDS else f"`{name}`"


def tokenize(text: str) -> list[Token]:
    return [Token(str(match.lastgroup), match.group()) for match in _TOKEN.finditer(text)]


def without_marks(text: str) -> str:
    """An expression as it was typed, with each `mi(x, ...)` shortened to `x`."""
    tokens = list(_TOKEN.finditer(text))
    for i in reversed(range(len(tokens) - 3)):
        if (tokens[i].group(), tokens[i + 1].group()) == ("mi", "("):
            depths = accumulate((t.group() == "(") - (t.group() == ")") for t in tokens[i + 1 :])
            last = tokens[i + 1 + list(depths).index(0)]
            text = text[: tokens[i].start()] + tokens[i + 2].group() + text[last.end() :]
    return text.strip()


def join(tokens: Sequence[Token]) -> str:
    """Tokens as text, with no spaces inside brackets or before them and commas."""
    texts = [token.text for token in tokens]
    return "".join(
        text if before == "(" or text in ("(", ")", ",") else f" {text}"
        for before, text in zip(["(", *texts], texts, strict=False)
    )
