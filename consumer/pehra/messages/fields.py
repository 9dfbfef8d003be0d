"""The fields of a payment and of a label. Kafka, HTTP and files all read them through here."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from pehra.compiled import Array
from pehra.errors import PehraError
from pehra.messages import columns, values
from pehra.messages.batch import OR_ELSE, SKIP, Batch, Fault, Field, attempt, is_empty
from pehra.messages.columns import Column
from pehra.messages.events import (
    CHANNELS,
    FAILED,
    FRAUD,
    KINDS,
    LABEL,
    PAYMENT,
    UNKNOWN,
    WENT_THROUGH,
    Payments,
)
from pehra.messages.hashing import Hasher, hash_ids
from pehra.messages.money import CURRENCY_KEYS, Money
from pehra.messages.times import TimeReader, Zoned
from pehra.messages.vocabulary import Cause, Unreadable, is_missing, word
from pehra.messages.where import Where
from pehra.settings import Settings

REQUIRED = ("id", "time", "payer", "payee", "amount")
FILE_FIELDS = ("date", "fraud", "score")
"""Columns that only a file of payments has."""

_LABEL_FIELDS = ("id", "time", "date", "timezone", "fraud", "outcome", "source")
_ZONE_KEYS = ("timezone", "time_zone", "timeZone", "tz")
_SAYS_NOTHING = Unreadable(Cause.MISSING_FIELD, "is missing, and there is no outcome that Pehra knows")


class EventReader:
    """What payments and labels have in common: an id, a time, an outcome and a condition to meet."""

    def __init__(self, settings: Settings, prefix: str) -> None:
        self._words = settings.input.values
        self.sources: Mapping[str, str] = getattr(settings.input, f"{prefix}columns")
        self.fields: dict[str, Field] = {}
        self.times = TimeReader(settings, " ".join(self.sources.get(name, "") for name in ("date", "time")))
        self._where = None
        if condition := getattr(settings.input, f"{prefix}where"):
            self._where = Where(f"input.{prefix}where", condition)
            self.fields |= self._where.fields
        self.add("id", values.identifier, columns.identifiers, strict=True)
        self.add("timezone", _zone_name, keys=self._beside("time", _ZONE_KEYS))
        self.add("outcome", values.outcome)

    def add(
        self,
        name: str,
        read: Callable[[Any], Any],
        read_usual: Callable[[Column], Any] | None = None,
        *,
        strict: bool = False,
        keys: tuple[str, ...] = (),
    ) -> Field:
        """Define a field. Unless it is mapped, it is found under `keys`, or else under its own name."""
        given = self._words.get(name, {})
        words = {word(theirs): SKIP if word(ours) == SKIP else ours for theirs, ours in given.items()}
        meanings = [ours for ours in words.values() if ours != SKIP]
        for place, error in attempt(read, meanings, None)[1].items():
            if error.cause != Cause.CURRENCY:
                wanted = error.complaint.partition(";")[0]
                raise PehraError(f"input.values.{name} maps to {meanings[place]!r}, but {name} {wanted}.")
        sources = tuple(self.sources[name].split(OR_ELSE)) if name in self.sources else keys or (name,)
        self.fields[name] = Field(name, sources, read, read_usual, strict, words)
        return self.fields[name]

    def screen(self, batch: Batch) -> None:
        """Call before any field is read."""
        if self._where:
            self._where.apply(batch)

    def _beside(self, name: str, keys: tuple[str, ...]) -> tuple[str, ...]:
        """These keys in the object that holds the named field, and then at the top."""
        parent = self.sources.get(name, name).partition(OR_ELSE)[0].rpartition(".")[0]
        return (*(f"{parent}.{key}" for key in keys if parent), *keys)

    def _times_ms(self, batch: Batch) -> Any:
        time, zone = self.fields["time"], self.fields["timezone"]
        if is_empty(zones := batch.column(zone)):
            return batch.read(time)
        names = np.broadcast_to(batch.read(zone, zones), len(zones)).tolist()
        return batch.read(time, list(map(Zoned, batch.column(time), names)))


class PaymentReader(EventReader):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "")
        hasher, self.money = Hasher(settings.secret), Money(settings.input)
        self.add("time", self.times.required, partial(columns.times_ms, self.times), strict=True)
        for name in ("payer", "payee"):
            self.add(name, partial(values.address, hasher), partial(columns.addresses, hasher), strict=True)
        self.add("amount", self.money.amount, columns.numbers, strict=True)
        self.add("currency", self.money.worth, strict=True, keys=self._beside("amount", CURRENCY_KEYS))
        self.add(
            "device", partial(values.optional_address, hasher), partial(columns.optional_addresses, hasher)
        )
        self.add("kind", values.choice("kind", KINDS))
        self.add("channel", values.choice("channel", CHANNELS))
        self.add("mcc", values.merchant_code)
        self.signals = self._signals(settings, hasher)
        known = [*self.fields, *FILE_FIELDS]
        _check_names("input.columns (--column)", self.sources, known)
        _check_names("input.values", settings.input.values, [*known, "source"])

    def read(self, batch: Batch) -> Payments:
        """The payments of the rows that are kept."""
        fields, rows = self.fields, np.zeros(len(batch.indexes), PAYMENT)
        ids = batch.read(fields["id"])
        rows["time_ms"] = self._times_ms(batch)
        for name in ("payer", "payee", "device", "kind", "channel", "mcc"):
            if _has_values(column := batch.read(fields[name])):
                rows[name] = column
        rows["amount_paise"] = self.money.paise(batch, fields["amount"], fields["currency"])
        if _has_values(outcomes := batch.read(fields["outcome"])):
            outcomes = np.asarray(outcomes)
            rows["failed"], rows["went_through"] = outcomes == FAILED, outcomes == WENT_THROUGH
        signals = {name: np.full(len(rows), batch.read(field), float) for name, field in self.signals.items()}
        payments = Payments(rows, list(ids) if len(rows) else [], signals)
        if (places := batch.kept_places()) is not None:
            payments = payments.take(np.array(places, np.intp))
        payments.rows["id"] = hash_ids(payments.ids)
        return payments

    def _signals(self, settings: Settings, hasher: Hasher) -> dict[str, Field]:
        """A currency or a zone can be a signal too, and is then read twice."""
        names = {*settings.signals.numeric, *settings.signals.categorical}
        if "fraud" in names:
            raise PehraError(
                "A signal cannot be named fraud: that field is the answer that Pehra is to find."
            )
        if taken := sorted(names & {*self.fields, *FILE_FIELDS} - {"currency", "timezone"}):
            raise PehraError(
                f"A signal cannot be named {taken[0]}, which is one of Pehra's own fields. Give it another "
                f'name, and map that name in input.columns, as in my_{taken[0]} = "{taken[0]}".'
            )
        own = dict(self.fields)
        signals = {name: self.add(name, values.number, columns.numbers) for name in settings.signals.numeric}
        signals |= {
            name: self.add(name, partial(values.category, hasher)) for name in settings.signals.categorical
        }
        self.fields |= own
        return signals


class LabelReader(EventReader):
    def __init__(self, settings: Settings, all_fraud: bool = False, source: str | None = None) -> None:
        """`all_fraud` is for a plain list of reports. `source` is for the labels that name none."""
        super().__init__(settings, "label_")
        self._all_fraud = all_fraud
        self.add("time", self.times.optional, partial(columns.times_ms, self.times))
        self.add("fraud", values.verdict, strict=True)
        self.add("source", partial(values.source, source))
        _check_names("input.label_columns", self.sources, list(_LABEL_FIELDS))

    def read(self, batch: Batch) -> tuple[Array, list[str], Array]:
        """LABEL rows, their ids, and their indexes in the batch. A pending outcome gives no row."""
        fields, rows = self.fields, np.zeros(len(batch.indexes), LABEL)
        ids = batch.read(fields["id"])
        rows["time_ms"], rows["source"] = self._times_ms(batch), batch.read(fields["source"])
        verdicts = rows["verdict"]
        verdicts[:] = batch.read(fields["fraud"])
        # An answer on fraud, either way, outranks the outcome.
        np.copyto(
            verdicts,
            FRAUD if self._all_fraud else batch.read(fields["outcome"]),
            "unsafe",
            verdicts == UNKNOWN,
        )
        for place in np.flatnonzero(verdicts == UNKNOWN).tolist():
            batch.add_fault(place, Fault(fields["fraud"], _SAYS_NOTHING))
        places = np.arange(len(rows)) if (kept := batch.kept_places()) is None else np.array(kept, np.intp)
        places = places[verdicts[places] != values.PENDING]
        rows, ids = rows[places], [ids[place] for place in places.tolist()]
        rows["id"] = hash_ids(ids)
        return rows, ids, np.array(batch.indexes, np.intp)[places]


def _has_values(read: Any) -> bool:
    """`Batch.read` gives a lone 0 for a field that no row has, and rows start as zeros."""
    return type(read) is not int or read != 0


def _zone_name(value: Any) -> str:
    return "" if is_missing(value) else word(value)[:100]


def _check_names(setting: str, given: Mapping[str, object], known: list[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        fields = ", ".join(name for name in known if not name.startswith("where "))
        raise PehraError(
            f"{setting} has {unknown[0]!r}, which is not a field. Pehra's name comes first, as in "
            f"id=TXN_ID. The fields are: {fields}."
        )
