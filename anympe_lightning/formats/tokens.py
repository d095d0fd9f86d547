"""The words and numbers of a text file, with errors that give the line."""

import re
from itertools import islice

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.runtime.compiled import Array

_COMMENT = re.compile(r"#[^\r\n]*|^[ \t]*c(?=\s|$)[^\r\n]*", re.MULTILINE)


class Tokens:
    """Matches of `word`; by default the UAI formats' words, between their comments."""

    def __init__(self, text: str, word: re.Pattern[str] | None = None) -> None:
        self._text, self._word = (
            text if word else _COMMENT.sub("", text),
            word or re.compile(r"\S+"),
        )
        self._words = word.findall(text) if word else self._text.split()
        self._next = 0

    @property
    def remaining(self) -> int:
        return len(self._words) - self._next

    def error(self, message: str, back: int = 1) -> InputError:
        """An error at the token `back` places before the next one."""
        token = next(islice(self._word.finditer(self._text), max(self._next - back, 0), None), None)
        line = len(self._text[: token.end()].splitlines()) if token else 1
        return InputError(f"line {line}: {message}")

    def word(self, what: str) -> str:
        if not self.remaining:
            raise self.error(f"expected {what}, found the end of the file")
        self._next += 1
        return self._words[self._next - 1]

    def integer(self, what: str, least: int = 0, most: int | None = None) -> int:
        word = self.word(what)
        if not re.fullmatch(r"[0-9]{1,18}", word):
            raise self.error(f"expected {what}, a whole number, found {word[:40]!r}")
        if int(word) < least or (most is not None and int(word) > most):
            span = f"at least {least}" if most is None else f"from {least} to {most:,}"
            raise self.error(f"expected {what}, {span}, found {word}")
        return int(word)

    def numbers(self, count: int, what: str, least: float) -> Array:
        """`count` numbers in [least, +inf)."""
        words = self._words[self._next : self._next + count]
        self._next += len(words)
        if len(words) < count:
            raise self.error(
                f"expected {count} {what}, found the end of the file after {len(words)}"
            )
        values = np.fromiter(map(_number_or_nan, words), float, count)
        valid = (values >= least) & (values < np.inf)
        if not valid.all():
            first = int(valid.argmin())
            kind = "finite, non-negative numbers" if least == 0 else "numbers below infinity"
            message = f"expected {kind} as {what}, found {words[first][:40]!r}"
            raise self.error(message, back=count - first)
        return values


def _number_or_nan(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan
