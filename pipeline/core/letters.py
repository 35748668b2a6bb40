"""Text reduced to its letters and digits, so that a passage is found however it was quoted, escaped or wrapped."""

import html
import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

SHORT, LONG = 8, 16  # the lengths of passage that an index finds, in bytes
_CHUNK = 1 << 20
_TAIL_BITS = np.uint64(26)  # of a key, for the second half of a long passage
_IS_LETTER = np.array([byte > 127 or chr(byte).isalnum() for byte in range(256)])
_NOT_LETTERS = bytes(np.flatnonzero(~_IS_LETTER).tolist())
_ESCAPE = re.compile(
    rb"\\{1,8}(?:u[dD][89abAB]\w\w\\{1,8}u\w{4}|u\w{4}|U\w{8}|x\w\w|[nrt])|%[0-9A-F]{2}|&(?:#x?\w{1,6}|quot|amp|lt|gt|apos);"
)
_PYTEST_PREFIX = re.compile(rb"\nE(?= |\n)")

Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]
Places = NDArray[np.intp]


def unescaped(data: bytes) -> bytes:
    """Of the same length, so that a place in it is a place in `data`."""
    return _ESCAPE.sub(lambda found: _meaning(found[0]), _PYTEST_PREFIX.sub(b"\n ", b"\n" + data)[1:])


@lru_cache(1 << 14)
def _meaning(escape: bytes) -> bytes:
    name, *parts = re.split(r"\\+", escape.decode())
    try:
        if name.startswith("&"):
            meant = html.unescape(name).encode()
        elif name or parts[0][0] == "x":
            meant = bytes.fromhex((name or parts[0])[1:])
        else:
            meant = "".join(chr(int(part[1:] or "20", 16)) for part in parts).encode("utf-16", "surrogatepass")
            meant = meant.decode("utf-16").encode()
    except (ValueError, OverflowError):  # it only looked like an escape
        return escape
    return meant.ljust(len(escape))[: len(escape)]


def letters_of(plain: bytes) -> bytes:
    return plain.translate(None, _NOT_LETTERS).lower()


def places_of_letters(plain: bytes) -> Places:
    return np.flatnonzero(_IS_LETTER[np.frombuffer(plain, np.uint8)])


def keys_of(letters: bytes) -> Keys:
    """For each place, a hash of the LONG letters from there, whose high bits depend only on the first SHORT."""
    words: Keys = np.ndarray(len(letters) + SHORT, "<u8", letters + bytes(LONG), strides=(1,))
    mixed = words * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    keys: Keys = (mixed[:-SHORT] >> _TAIL_BITS << _TAIL_BITS) | (mixed[SHORT:] >> (np.uint64(64) - _TAIL_BITS))
    return keys


class Index:
    """Which passages some texts hold. It takes eight bytes a letter."""

    def __init__(self, texts: Iterable[bytes], most: int = 32 << 20) -> None:
        """`texts` are letters only. With over `most` of them, only every second to eighth place is kept."""
        letters = b"\0".join(texts) + b"\0"
        step = min(SHORT, len(letters) // most + 1)
        self._keys: Keys = np.empty(len(range(0, len(letters), step)), np.uint64)
        for start in range(0, len(letters), _CHUNK * step):
            keys = keys_of(letters[start : start + _CHUNK * step + LONG])[: _CHUNK * step : step]
            self._keys[start // step : start // step + len(keys)] = keys
        self._keys.sort()

    def has(self, keys: Keys, length: int) -> Mask:
        """For each place, whether the texts hold the SHORT or LONG passage that starts there."""
        ignored = _TAIL_BITS if length == SHORT else np.uint64(0)
        order, nearest = np.argsort(keys), np.empty_like(keys)  # in order, the search stays in the processor's cache
        nearest[order] = self._keys.take(np.searchsorted(self._keys, keys[order] >> ignored << ignored), mode="clip")
        found: Mask = nearest >> ignored == keys >> ignored
        found[max(0, len(keys) - length + 1) :] = False
        return found
