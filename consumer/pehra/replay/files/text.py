"""A text file, perhaps compressed, in blocks of whole lines."""

import gzip
import json
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO

from pehra.errors import PehraError

MAX_LINE = 4_000_000
_BLOCK = MAX_LINE


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """UTF-8, or UTF-16 as in Excel's "Unicode Text". Every kind of line end becomes a line feed."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        yield TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="replace")


def blocks(text: TextIO) -> Iterator[str]:
    while block := text.read(_BLOCK):
        yield block + rest_of_line(text, begun=len(block) - block.rfind("\n") - 1)


def rest_of_line(text: TextIO, begun: int = 0) -> str:
    line = text.readline(MAX_LINE + 1)
    if begun + len(line) > MAX_LINE:
        raise PehraError(f"{text.name} has a line that is over the limit of {MAX_LINE:,} characters.")
    return line
