"""The rows of a file that could not be read, and what else became of its rows."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from pehra.messages.batch import Fault
from pehra.messages.money import NEGATIVE
from pehra.messages.vocabulary import MISSING_WORDS, Skip, UnknownWord
from pehra.plurals import counted
from pehra.replay.files.chunk import Chunk
from pehra.replay.files.writing import write_csv

_SHOWN_REASONS, _SHOWN_WORDS, _KEPT_WORDS = 5, 20, 1000
_HEADER_START = b"line,cause,reason,"
_TOTAL = r"(?i)\b(sub|grand)?(totals?|sum)\b"
_OF_A_PAYMENT = r"@|\d[-/:.]\w+[-/:.]\d|^\d{9,}$"  # an address, a date or an epoch
_REMARK = r"(?i)^(\W+|\(?\d+ (rows?|records?)\b.*|\W*\pL+ \pL[^@,;|\t]*)$"
"""Such as "----+----", "(25 rows)" or "*** End of report ***", but not a row that was cut short."""
_A_TOTAL, _A_REMARK = "total", "remark"
_MEANINGS = {"fraud": '"fraud", "good"', "currency": 'a code such as "USD",'}
_SKIPPED = {
    _A_TOTAL: "with a total",
    _A_REMARK: "with only a remark, such as a footer",
    Skip.WHERE: "that the `where` condition leaves out",
    Skip.VALUE: 'with a word that is mapped to "skip"',
    Skip.SIGN: "whose amount has the other sign",
    Skip.DELETE: "for a delete",
}


@dataclass(frozen=True)
class Rejects:
    frame: pl.DataFrame
    """`line`, `cause` and `reason`, then the row as it was in the file."""
    words_to_map: list[str]
    """Lines of settings to fill in."""

    def __len__(self) -> int:
        return self.frame.height

    def commonest(self) -> list[str]:
        """Lines such as "3 rows, from line 7: amount is missing". They hold no control character."""
        reasons = self.frame.group_by("reason").agg(pl.col("line").min(), pl.len())
        ranked = reasons.sort("len", "line", descending=[True, False])
        lines = [
            f"{f'{rows:,} rows, from ' if rows > 1 else ''}line {line}: {reason}"
            for reason, line, rows in ranked.head(_SHOWN_REASONS).iter_rows()
        ]
        if others := int(ranked["len"].slice(_SHOWN_REASONS).sum()):
            lines.append(f"{counted(others, 'row')} for other reasons")
        return lines + self.words_to_map

    def write(self, path: Path) -> None:
        write_csv(self.frame, path)


def remove_old_rejects(path: Path) -> None:
    """An earlier run's rejects would pass for this one's. A file with any other header is left alone."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                is_rejects = file.read(len(_HEADER_START)) == _HEADER_START
            if is_rejects:
                path.unlink()


class Tally:
    def __init__(self) -> None:
        self.kept = self.negatives = 0
        self.skipped: Counter[str] = Counter()
        self._optional_faults: Counter[str] = Counter()
        self._rejected: list[pl.DataFrame] = []
        self._words: dict[tuple[str, bool], Counter[str]] = defaultdict(Counter)

    def add(self, chunk: Chunk) -> None:
        """Call once the chunk has been read."""
        self.kept += chunk.rows.size - len(chunk.faults.keys() | chunk.skips.keys())
        skips: dict[int, str] = dict(chunk.skips)
        if chunk.faults:
            titles, cells = chunk.cells.originals()
            fillers, asides = _not_payments(titles, cells, sorted(chunk.faults))
            skips = {index: why for index, why in skips.items() if index not in fillers}
            skips |= asides
            self._reject(
                chunk,
                titles,
                cells,
                [one for one in chunk.rejected() if one[0] not in skips and one[0] not in fillers],
            )
        self.skipped.update(skips.values())
        for _, fault in chunk.kept_optional_faults():
            self._optional_faults[fault.field.reason(fault.error)] += 1
            self._note_word(fault)

    def rejects(self) -> Rejects:
        empty = pl.DataFrame(schema={"line": pl.Int64, "cause": pl.String, "reason": pl.String})
        return Rejects(pl.concat([empty, *self._rejected], how="diagonal_relaxed"), list(self._tables()))

    def notes(self) -> list[str]:
        notes = [f"Skipped {counted(rows, 'row')} {_SKIPPED[why]}." for why, rows in self.skipped.items()]
        notes += [
            f"In {counted(n, 'row')}, {reason}. It counts as missing."
            for reason, n in self._optional_faults.items()
        ]
        return notes + [
            f"The words of {name} that Pehra does not know: {', '.join(_quoted(words))}."
            for (name, strict), words in self._words.items()
            if not strict
        ]

    def _reject(
        self, chunk: Chunk, titles: list[str], cells: pl.DataFrame, rejected: list[tuple[int, Fault]]
    ) -> None:
        indexes = pl.Series([index for index, _ in rejected], dtype=pl.UInt32)
        shown = {
            "line": chunk.cells.lines.gather(indexes),
            "cause": pl.Series([fault.error.cause.value for _, fault in rejected], dtype=pl.String),
            "reason": pl.Series([fault.field.reason(fault.error) for _, fault in rejected], dtype=pl.String),
        }
        for place, (title, column) in enumerate(zip(titles, cells[indexes].cast(pl.String), strict=True), 1):
            title = title or "unnamed"
            shown[f"{title} (column {place})" if title in shown else title] = column
        self._rejected.append(pl.DataFrame(shown))
        for _, fault in rejected:
            self.negatives += fault.error is NEGATIVE
            self._note_word(fault)

    def _note_word(self, fault: Fault) -> None:
        if isinstance(fault.error, UnknownWord):
            words = self._words[fault.field.name, fault.field.strict]
            if (word := str(fault.value).strip()[:60]) in words or len(words) < _KEPT_WORDS:
                words[word] += 1

    def _tables(self) -> Iterator[str]:
        for (name, strict), words in self._words.items():
            if strict:
                yield f'Put this in the file of --config, and fill it in with {_MEANINGS[name]} or "skip":'
                yield f"[input.values.{name}]"
                yield from (f'{word} = "?"' for word in _quoted(words))


def _quoted(words: Counter[str]) -> list[str]:
    return [
        json.dumps(word, ensure_ascii=not word.isprintable()) for word, _ in words.most_common(_SHOWN_WORDS)
    ]


def _not_payments(
    titles: list[str], cells: pl.DataFrame, faulty: list[int]
) -> tuple[set[int], dict[int, str]]:
    """Of the faulty rows: those that are empty or repeat the header, and those that are a total or a remark.

    A total has gaps and nothing that marks a payment. It says that it is one, or it is last and only figures.
    """
    rows = cells[faulty].select(pl.all().cast(pl.String).fill_null("").str.strip_chars())
    named = (pl.nth(place).is_in(["", title]) for place, title in enumerate(titles) if title)
    is_blank, says_total = pl.all().str.to_lowercase().is_in(MISSING_WORDS), pl.all().str.contains(_TOTAL)
    only_figures = pl.all_horizontal(~pl.all().str.contains(r"\pL{4}")) & (pl.first() == "")
    is_total = (
        (pl.any_horizontal(says_total) | (only_figures & pl.lit(pl.Series(faulty) == cells.height - 1)))
        & (pl.sum_horizontal(is_blank) >= 2)
        & ~pl.any_horizontal(pl.all().str.contains(_OF_A_PAYMENT) & ~says_total)
    )
    is_alone = (pl.sum_horizontal(pl.all() != "") == 1) & (len(titles) > 1)
    is_remark = is_alone & pl.first().str.contains(_REMARK)
    marks = rows.select(filler=pl.all_horizontal(named), total=is_total, remark=is_remark)
    fillers, totals, remarks = (set(pl.Series(faulty).filter(mark)) for mark in marks)
    return fillers, {
        index: _A_TOTAL if index in totals else _A_REMARK for index in (totals | remarks) - fillers
    }
