"""From a file to its text, and to the character that separates its cells."""

from __future__ import annotations

import gzip
import io
import itertools
import re
import zlib
from collections import Counter

from dppfit._data import limits

_SEPARATORS = "\t;|,"
_CHUNK_BYTES = 2**22
_BYTES_BEFORE_MEASURING = 16 * _CHUNK_BYTES
_SAMPLED_PLACES = 8
_SAMPLED_CHARACTERS = 4096
_LINE_END = r"\r\n|\r|\n"


def read_text(path: str, encoding: str | None) -> str:
    content = _read_bytes(path)
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not a known text encoding") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} is not {encoding or 'UTF-8'} text; save the file as UTF-8 CSV, or name "
            'its encoding, such as encoding="cp1252" or encoding="utf-16"'
        ) from None


def _read_bytes(path: str) -> bytearray:
    with open(path, "rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            content = _within_limit(stream, file.seekable())
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"the gzip data is damaged or cut short ({error})") from None
    most = limits.MAX_FILE_LINES
    if len(content) > most and max(content.count(b"\n"), content.count(b"\r")) > most:
        raise _too_large(f"{most:,} lines")
    return content


def _within_limit(stream: io.BufferedIOBase, can_seek: bool) -> bytearray:
    content = bytearray()
    while chunk := stream.read(_CHUNK_BYTES):
        content += chunk
        is_past = len(content) > limits.MAX_FILE_BYTES
        # A large file is measured before any more of it is kept.
        if can_seek and len(content) == _BYTES_BEFORE_MEASURING:
            stream.seek(limits.MAX_FILE_BYTES)
            is_past = bool(stream.read(1))
            stream.seek(len(content))
        if is_past:
            raise _too_large(f"{limits.MAX_FILE_BYTES:,} bytes")
    return content


def _too_large(limit: str) -> ValueError:
    return ValueError(
        f"the text is past the limit of {limit}; "
        "read it yourself, line by line, into Samples.from_sets"
    )


def lines_of(text: str) -> io.TextIOWrapper:
    # StringIO would hold four bytes for each character.
    return io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")


def without_lines(text: str, count: int) -> str:
    if not count:
        return text
    return text[sum(map(len, itertools.islice(lines_of(text), min(count, len(text))))) :]


def unwrapped(text: str) -> tuple[str, int, str | None]:
    """Removes a code fence, Excel's `sep=` line and brackets around every set.

    Also returns the number of lines removed from the top, and the separator if one is named.
    """
    removed, separator = 0, None
    if text.startswith("```") and text.rstrip().endswith("```"):
        text, removed = without_lines(text.rstrip()[:-3], 1), 1
    if named := re.match(rf'sep=([^"\r\n])({_LINE_END})', text):
        text, removed, separator = text[named.end() :], removed + 1, named[1]
    if text.startswith(("{", "[")):
        lines = [line.strip() for line in lines_of(text)]
        if all(re.fullmatch(r"(\{[^{}]*\}|\[[^][]*\])?", line) for line in lines):
            inner = (line and (line[1:-1].strip() or "{}") for line in lines)
            text = "".join(f"{line}\n" for line in inner)
    return text, removed, separator


def infer_separator(text: str) -> str:
    lines = _sampled_lines(text)
    holding = Counter({mark: sum(mark in line for line in lines) for mark in _SEPARATORS})
    (best, most), (rival, next_most) = holding.most_common(2)
    spaced = [line for line in lines if " " in line.strip() and best not in line]
    numbers = sum(bool(re.fullmatch(r"[\d ]+", line)) for line in spaced)
    if numbers > most:
        return " "
    if not most:
        return _separator_of_words(lines) if spaced else ","
    if len(spaced) > 20 * most and _words_stand_alone(lines):
        raise _two_separators(text, best, " ")
    if next_most == most or next_most > max(1, most // 10):
        return _likelier(text, "\n".join(lines), best, rival)
    return best


def _sampled_lines(text: str) -> list[str]:
    """Lines from all over the file and around each possible separator, with quoted text masked."""
    size = _SAMPLED_CHARACTERS
    if len(text) <= size * _SAMPLED_PLACES:
        pieces = [text]
    else:
        starts = list(range(0, len(text), len(text) // _SAMPLED_PLACES))
        starts += [start for mark in _SEPARATORS if (start := text.find(mark)) >= size]
        pieces = [text[start : start + size] for start in starts]
    masked = re.sub(r'"[^"\r\n]*"', "q", "\n".join(pieces))
    return re.split(_LINE_END, masked)


def _likelier(text: str, sample: str, best: str, rival: str) -> str:
    if best == "\t":
        return best
    # Beside another separator, a comma that is always prose or a decimal comma is not one.
    if "," in (best, rival) and not re.search(r",(?! |0+\b)", sample):
        other = best if rival == "," else rival
        if f"{other} " not in sample:
            return other
    raise _two_separators(text, best, rival)


def _separator_of_words(lines: list[str]) -> str:
    """With nothing but spaces, a line may be several items or one item of several words."""
    words = Counter(word for line in set(lines) for word in set(line.split()))
    is_shared = 3 * sum(count > 1 for count in words.values()) >= len(words)
    n_codes = sum(len(word) == 1 or bool(re.search(r"\d|\{\}", word)) for word in words)
    if is_shared or 2 * n_codes > len(words) or _words_stand_alone(lines):
        return " "
    example = next(line for line in lines if " " in line.strip())
    raise ValueError(
        f"a line such as {example[:60]!r} may be several items or one; "
        'pass separator=" " if spaces separate items, or separator="," if they do not'
    )


def _words_stand_alone(lines: list[str]) -> bool:
    rows = [line.split() for line in set(lines)]
    alone = {row[0] for row in rows if len(row) == 1}
    return any(not alone.isdisjoint(row) for row in rows if len(row) > 1)


def _two_separators(text: str, first: str, second: str) -> ValueError:
    lines = [text.count("\n", 0, text.find(mark)) + 1 for mark in (first, second)]
    return ValueError(
        f"both {first!r} (line {lines[0]}) and {second!r} (line {lines[1]}) may separate the "
        f"items; pass separator={first!r} or separator={second!r}"
    )
