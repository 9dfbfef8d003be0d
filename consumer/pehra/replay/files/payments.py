"""Reads a file of payments, and infers what the settings leave open: its unit, sign and currency."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from pehra.compiled import Array
from pehra.errors import PehraError
from pehra.messages import columns, values
from pehra.messages.events import FRAUD, UNKNOWN, Payments
from pehra.messages.fields import REQUIRED, PaymentReader
from pehra.messages.money import NEGATIVE, ForeignCurrency
from pehra.messages.vocabulary import Skip, is_missing, word
from pehra.replay.files.chunk import Chunk
from pehra.replay.files.formats import opened
from pehra.replay.files.frames import table_of
from pehra.replay.files.growing import GrowingColumns, PackedTexts
from pehra.replay.files.mapped_table import MappedTable, wanted_names
from pehra.replay.files.payment_file import PaymentFile
from pehra.replay.files.table import Table, time_order
from pehra.settings import Settings
from pehra.settings.input import Input
from pehra.units import DAY_MS

_ALWAYS = ("id", "time_ms", "payer", "payee", "amount_paise")
_OPTIONAL = ("device", "kind", "channel", "mcc", "failed", "went_through")
_WORTH_MAPPING = ("outcome", "device", "kind", "channel", "mcc", "fraud", "score")
_CASELESS = ("payer", "payee", "device", "kind", "channel", "outcome", "currency")
_IN_SMALLEST_UNITS = re.compile(r"(?i)paise|paisa|(?<![a-z])cents")
_STRAY_NEGATIVES = 0.25
"""Up to this share of negative amounts are faulty rows. More are a sign of debits among credits."""


def read_payments(path: Path, settings: Settings, as_text: Sequence[str] = ()) -> PaymentFile:
    """`as_text` names fields, signals or other columns that are wanted as text too."""
    with opened(path, wanted_names(_FileReader(settings))) as table:
        return _read(str(path), table, settings, as_text)


def payments_from_frame(frame: pl.DataFrame, settings: Settings) -> PaymentFile:
    """From columns id, time_ms, payer, payee and amount_paise, and any optional fields by their own names."""
    table = table_of("the frame", frame.lazy().rename({"time_ms": "time", "amount_paise": "amount"}))
    own_layout = Input(amount_unit="paise", time_format="epoch_ms")
    return _read("the frame", table, settings.model_copy(update={"input": own_layout}))


class _RowsRead:
    """The rows that have been read so far."""

    def __init__(self, as_text: Sequence[str]) -> None:
        self.ids, self.columns, self.signals = PackedTexts(), GrowingColumns(), GrowingColumns()
        self.texts = {name: pl.Series(dtype=pl.Categorical) for name in as_text}

    def add(self, payments: Payments, own: dict[str, Array], texts: Mapping[str, pl.Series]) -> None:
        self.ids.extend(payments.ids)
        self.columns.extend({name: payments.rows[name] for name in (*_ALWAYS, *_OPTIONAL)} | own)
        self.signals.extend(payments.signals)
        for name, cells in texts.items():
            self.texts[name].append(cells)


class _FileReader(PaymentReader):
    """With the columns that only a file has."""

    def __init__(self, settings: Settings, as_text: Sequence[str] = ()) -> None:
        super().__init__(settings)
        self.add("date", str)
        self.add("fraud", values.verdict, strict=True)
        self.add("score", values.number, columns.numbers)
        forms = dict.fromkeys([*_CASELESS, *settings.signals.categorical], word) | {"mcc": _merchant_text}
        self.texts = {
            name: self.add(
                f"{name} as text", partial(_text, forms.get(name, str)), keys=(self.sources.get(name, name),)
            )
            for name in as_text
        }
        self.numbers = [
            "score",
            *settings.signals.numeric,
            *["amount"] * (settings.input.decimal_scale is None),
        ]

    def read_into(self, kept: _RowsRead, chunk: Chunk) -> None:
        size = len(chunk.indexes)
        verdicts = np.full(size, chunk.read(self.fields["fraud"]), np.int8)
        own = {
            "fraud": np.where(verdicts == UNKNOWN, np.int8(-1), verdicts == FRAUD),
            "score": np.full(size, chunk.read(self.fields["score"]), float),
        }
        chunk.optional_faults.clear()  # `_notes` reports the empty scores, so they must not be counted twice
        payments, places = self.read(chunk), chunk.kept_places()
        texts = {
            name: pl.Series(list(map(field.read, chunk.column(field))), dtype=pl.Categorical)
            for name, field in self.texts.items()
        }
        if places is not None:
            own = {name: column[places] for name, column in own.items()}
            texts = {name: column[places] for name, column in texts.items()}
        kept.add(payments, own, texts)


def _text(form: Callable[[object], str], value: object) -> str | None:
    """`form` gives one spelling to the values that Pehra takes for the same."""
    return None if is_missing(value) else form(value).strip()


def _merchant_text(value: object) -> str:
    return word(value).zfill(4)


def _read(name: str, table: Table, given: Settings, as_text: Sequence[str] = ()) -> PaymentFile:
    reader = _FileReader(given, as_text)
    required = {*REQUIRED, *(field.name for field in reader.texts.values())} - {"id"}
    mapped = MappedTable(name, table, reader, required, "--column {}=HEADER")
    _refuse_label_as_signal(mapped, given)
    settings = _inferred(mapped, given.with_input(columns=given.input.columns | mapped.titles))
    reader, kept = _FileReader(settings, as_text), _RowsRead(as_text)
    for chunk in mapped.chunks(reader, reader.numbers):
        reader.read_into(kept, chunk)
        mapped.tally.add(chunk)
    _refuse_mixed_signs(mapped, given)
    rejects = mapped.rejects()
    if not mapped.tally.kept:
        raise PehraError(" ".join([f"{name} has a header but no payments.", *mapped.tally.notes()]))
    order = time_order(kept.columns["time_ms"])
    read, signals = kept.columns.in_order(order), kept.signals.in_order(order)
    fraud, score, id_hashes = read.pop("fraud"), read.pop("score"), read.pop("id")
    return PaymentFile(
        ids=kept.ids.in_order(order),
        id_hashes=id_hashes,
        columns={key: column for key, column in read.items() if key in _ALWAYS or column.any()},
        signals=signals,
        fraud=fraud if "fraud" in mapped.found or fraud.max() >= 0 else None,
        their_score=None if np.isnan(score).all() else score,
        texts={key: cells if order is None else cells.gather(order) for key, cells in kept.texts.items()},
        currency=settings.input.reporting_currency,
        rejects=rejects,
        notes=_notes(mapped, read["time_ms"], score, signals) + _guesses(given.input, settings.input),
    )


def _inferred(mapped: MappedTable, settings: Settings) -> Settings:
    """What the amounts' header and first rows show: their unit, one other currency, or only debits."""
    title = settings.input.columns.get("amount", "")
    if _IN_SMALLEST_UNITS.search(title) and "amount_unit" not in settings.input.model_fields_set:
        settings = settings.with_input(amount_unit="paise")
    reader, given = _FileReader(settings), settings.input
    for chunk in islice(mapped.chunks(reader, reader.numbers), 1):
        if reader.read(chunk).rows["amount_paise"].any():
            break
        errors = [fault.error for _, fault in chunk.rejected()]
        codes = {error.code for error in errors if isinstance(error, ForeignCurrency)}
        if NEGATIVE in errors and not given.sign:
            return settings.with_input(sign="negative")
        if len(codes) == 1 and not (given.currency or given.rates):
            return _inferred(mapped, settings.with_input(currency=codes.pop()))
    return settings


def _refuse_label_as_signal(mapped: MappedTable, settings: Settings) -> None:
    for signal in settings.signals.numeric + settings.signals.categorical:
        if signal in mapped.found and mapped.found[signal] == mapped.found.get("fraud"):
            raise PehraError(
                f"The signal {signal} is the fraud column of {mapped.name}, so each payment would bring its "
                "own answer. Take it out of [signals]."
            )


def _refuse_mixed_signs(mapped: MappedTable, settings: Settings) -> None:
    kept, positives, negatives = mapped.tally.kept, mapped.tally.skipped[Skip.SIGN], mapped.tally.negatives
    if not settings.input.sign and (positives or negatives > _STRAY_NEGATIVES * (kept + negatives)):
        raise PehraError(
            f"The amounts in {mapped.name} have mixed signs: {negatives or kept:,} negative and "
            f'{positives or kept:,} not. Which are the payments? Set input.sign to "negative" or "positive", '
            "and the others are skipped."
        )


def _notes(mapped: MappedTable, time_ms: Array, score: Array, signals: Mapping[str, Array]) -> list[str]:
    absent = [name for name, column in signals.items() if name not in mapped.found and np.isnan(column).all()]
    notes = [f"There is no column for the signal {name}." for name in absent]
    if "id" not in mapped.found:
        notes.append("There is no id column, so each payment is named by its line. Use --column id=HEADER.")
    if len(time_ms) > 1 and not any((ms - time_ms[0]) % DAY_MS for ms in time_ms):
        notes.append("Every payment has the same time of day, so nothing can be learnt from the hour.")
    if "score" in mapped.found and (empty := np.isnan(score).sum()):
        notes.append(f"The score column holds no number for {empty:,} payments. If compared, they rank last.")
    return notes + mapped.tally.notes() + mapped.unused(_WORTH_MAPPING)


def _guesses(given: Input, used: Input) -> list[str]:
    guesses = {
        "amount_unit": "The amounts are read as paise, as their header says. Live, set input.amount_unit.",
        "sign": "Every amount is negative, so every row is taken as a debit, and read without its sign.",
        "currency": f"The amounts are in {used.currency}. To go live in it, set input.currency.",
    }
    return [note for name, note in guesses.items() if getattr(given, name) != getattr(used, name)]
