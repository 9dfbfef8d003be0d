"""JSON files. Each message is decoded just as it is on Kafka, and each dotted path is a column."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from pehra.errors import PehraError
from pehra.messages.batch import Keys
from pehra.messages.formats import Decoder
from pehra.messages.formats.debezium import row_paths
from pehra.messages.formats.shape import UNDECODABLE
from pehra.messages.vocabulary import MAX_MESSAGE_BYTES
from pehra.replay.files.table import MAX_COLUMNS, Table, chunk_rows, plain, texts_of
from pehra.replay.files.text import MAX_LINE, blocks, open_text

MAX_DOCUMENT = 400_000_000
_HEADERS_FROM = 1000  # messages
_MAX_PATH_KEYS = 16
_ONE_DOCUMENT = re.compile(r"\s*(\[\s*[{\[\]]|\{\s*\n|[{\[].*\s*\Z)")
"""An array, an object spread over lines, or all on one line."""

_Blocks = Callable[[], Iterable[list[bytes]]]
"""Gives the file's lines or elements, some at a time."""


class _JsonCells:
    def __init__(self, decoder: Decoder, lines: pl.Series, texts: list[bytes]) -> None:
        self.lines, self._texts = lines, texts
        messages = decoder.decode(self._texts)
        self.size, self.at = messages.size, messages.at
        self.faults, self.skips = messages.faults, messages.skips

    def series(self, path: Keys) -> pl.Series:
        return texts_of(self.at(path))

    def originals(self) -> tuple[list[str], pl.DataFrame]:
        return ["message"], pl.Series(map(bytes.decode, self._texts)).to_frame()


def open_json(path: Path, wanted: Collection[str]) -> Table:
    with open_text(path) as text:
        is_one_document = _ONE_DOCUMENT.match(text.read(MAX_LINE))
    read: _Blocks = cache(partial(_elements, path, wanted)) if is_one_document else partial(_lines, path)
    first = next(filter(None, (list(filter(bytes.strip, block)) for block in read())), [])[:_HEADERS_FROM]
    found: dict[Keys, None] = {}
    for message in first:
        if len(message) <= MAX_MESSAGE_BYTES and len(found) < MAX_COLUMNS:
            found |= dict.fromkeys(_paths(_object_in(message.decode()) or {}, ()))
    if first and not found:
        raise PehraError(
            f"{path} does not begin with JSON objects. Each may have up to {MAX_MESSAGE_BYTES:,} bytes, "
            "and about 1,000 levels."
        )
    return Table(row_paths(list(found)), partial(_chunks, read), has_header_row=False)


def _chunks(read: _Blocks, paths: Sequence[Keys]) -> Iterator[_JsonCells]:
    decoder, most, passed = Decoder(paths), chunk_rows(len(paths)), 0
    for block in read():
        for start in range(0, len(block), most):
            texts = list(map(bytes.strip, block[start : start + most]))
            if len(filled := np.fromiter(map(len, texts), np.int64).nonzero()[0]):
                yield _JsonCells(decoder, pl.Series(passed + start + 1 + filled), list(filter(None, texts)))
        passed += len(block)


def _lines(path: Path) -> Iterator[list[bytes]]:
    with open_text(path) as text:
        yield from (block.encode().removesuffix(b"\n").split(b"\n") for block in blocks(text))


def _elements(path: Path, wanted: Collection[str]) -> list[list[bytes]]:
    """The messages of a file that must be decoded whole. They are numbered as if each had a line."""
    with open_text(path) as text:
        if len(document := text.read(MAX_DOCUMENT + 1)) > MAX_DOCUMENT:
            raise PehraError(
                f"{path} is one JSON document, and over the limit of {MAX_DOCUMENT:,} characters for those. "
                "Save it with one message on each line."
            )
    tops = {plain(source.partition(".")[0]) for source in wanted}
    values = msgspec.json.Decoder(msgspec.Raw).decode_lines(document)
    return [[bytes(one) for value in values for one in _unpacked(value, tops)]]


def _unpacked(value: msgspec.Raw, wanted_keys: Collection[str]) -> list[msgspec.Raw]:
    """An array's elements, or those of the one array in a page of an API's results, or the value itself."""
    found = msgspec.json.decode(value, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    if isinstance(found, list):
        return found
    arrays = {key: inner for key, inner in found.items() if re.match(rb"\[\s*\{", inner)}
    is_page = len(arrays) == 1 and not any(plain(key) in wanted_keys for key in found.keys() - arrays.keys())
    return _unpacked(arrays.popitem()[1], wanted_keys) if is_page else [value]


def _paths(document: dict[str, Any], above: Keys) -> Iterator[Keys]:
    for key, value in document.items():
        yield (*above, key)
        if (inner := _object_in(value)) and len(above) < _MAX_PATH_KEYS:
            yield from _paths(inner, (*above, key))


def _object_in(value: Any) -> dict[str, Any] | None:
    if type(value) is str and "{" in value:
        with suppress(*UNDECODABLE):
            value = msgspec.json.decode(value)
    return value if type(value) is dict else None
