"""Rows of cells as codes for their texts, so that Python handles each distinct text only once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from anympe_lightning.runtime.compiled import Array, inner, kernel

LINE_FEED, RETURN = 10, 13


class Coded(NamedTuple):
    codes: Array  # [rows, columns], places in `texts`
    texts: list[str]


def split_rows(lines: list[str], separator: str, width: int) -> Coded | None:
    """None unless every line has `width` cells and no quotes. Columns share no code."""
    text = "".join(lines)
    if '"' in text or not separator.isascii():
        return None
    content, cells = text.encode() + b"\n", len(lines) * width
    codes, spans = np.empty((len(lines), width), np.int32), np.empty((cells, 3), np.int64)
    slots = np.zeros(2 ** (2 * cells).bit_length(), np.int32)
    count = _split(np.frombuffer(content, np.uint8), ord(separator), codes, spans, slots)
    if count < 0:
        return None
    return Coded(
        codes, [content[start:stop].decode() for start, stop in spans[:count, :2].tolist()]
    )


def joined_rows(coded: Coded, separator: str) -> list[str]:
    pieces = [(text + separator).encode(errors="surrogatepass") for text in coded.texts]
    starts, ends = np.cumsum([0, *map(len, pieces)]), np.zeros(len(coded.codes) + 1, np.int64)
    codes, pool = np.ascontiguousarray(coded.codes, np.int32), np.frombuffer(b"".join(pieces), "u1")
    _join(codes, pool, starts, np.empty(0, np.uint8), ends)
    _join(codes, pool, starts, content := np.empty(ends[-1], np.uint8), ends)
    whole, last = content.tobytes(), len(separator.encode())
    return [whole[a : b - last].decode(errors="surrogatepass") for a, b in pairwise(ends.tolist())]


@kernel
def _split(content: Array, separator: int, codes: Array, spans: Array, slots: Array) -> int:
    """Count the distinct cells, and give each its start, stop and column; -1 if a row is uneven.

    `slots` is a hash table of codes, plus one.
    """
    at, count, width = 0, 0, codes.shape[1]
    for row in range(len(codes)):
        for column in range(width):
            start, key = at, column
            while content[at] != separator and content[at] != LINE_FEED and content[at] != RETURN:
                key, at = key * 1_000_003 + content[at], at + 1
            if (content[at] == separator) == (column == width - 1):
                return -1
            slot = (key * 0x2545F4914F6CDD1D >> 24) & (len(slots) - 1)
            while slots[slot] and not _is_same(content, spans, slots[slot] - 1, start, at, column):
                slot = (slot + 1) & (len(slots) - 1)
            if not slots[slot]:
                spans[count, 0], spans[count, 1], spans[count, 2] = start, at, column
                slots[slot] = count = count + 1
            codes[row, column] = slots[slot] - 1
            at += 1 + (content[at] == RETURN and content[at + 1] == LINE_FEED)
    return count


@inner
def _is_same(content: Array, spans: Array, code: int, start: int, stop: int, column: int) -> bool:
    is_same = spans[code, 2] == column and spans[code, 1] - spans[code, 0] == stop - start
    for step in range(stop - start if is_same else 0):
        is_same &= content[start + step] == content[spans[code, 0] + step]
    return is_same


@kernel
def _join(codes: Array, pool: Array, starts: Array, content: Array, ends: Array) -> None:
    """With no room in `content`, it only finds where each row would end."""
    at = 0
    for row in range(len(codes)):
        for column in range(codes.shape[1]):
            first, last = starts[codes[row, column]], starts[codes[row, column] + 1]
            for step in range(last - first if len(content) else 0):
                content[at + step] = pool[first + step]
            at += last - first
        ends[row + 1] = at
