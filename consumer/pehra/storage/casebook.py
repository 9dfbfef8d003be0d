"""What analysts ask about, and few payments have: remarks, alerts and the history of labels.

It is one SQLite file beside the cache's segments. Each record notes the cache's next serial number when it
came, and expires with that part of the cache. Writing a record twice changes nothing, so after a crash the
file may be ahead of the snapshot.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from msgspec import msgpack

from pehra.compiled import Array
from pehra.errors import DamagedCache
from pehra.messages.events import FRAUD, GOOD, LABEL
from pehra.messages.internal import ACTIONS, ALLOW
from pehra.messages.outgoing import score_of
from pehra.messages.questions import Alert, ListAlerts, Verdict
from pehra.messages.remarks import Remark
from pehra.messages.utc_text import utc_texts
from pehra.storage.folder import CacheFolder

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS remarks (serial, hash INTEGER PRIMARY KEY, remark);
CREATE TABLE IF NOT EXISTS alerts (
    serial, id, time_ms, stated_ms, amount_paise, score, action, hash, UNIQUE (id, stated_ms, amount_paise)
);
CREATE TABLE IF NOT EXISTS labels (serial, id, fraud, source, time_ms, UNIQUE (id, fraud, source, time_ms));
"""
_ALERTS = """
SELECT count(*) OVER (), stated_ms, amount_paise, score, action, remark,
    EXISTS (SELECT 1 FROM labels WHERE labels.id = alerts.id) AS labelled
FROM alerts JOIN remarks USING (hash)
WHERE time_ms >= ? AND NOT (? AND labelled)
ORDER BY score * amount_paise DESC LIMIT ?
"""
_MOST_LABELS = 100


class Casebook:
    """Nothing is on disk before `commit`. Call its methods inside `checked`."""

    def __init__(self, folder: CacheFolder) -> None:
        if folder.snapshot_path.exists() and not folder.casebook_path.exists():
            raise DamagedCache("has lost its casebook")
        # A restore opens it on one thread, and then hands it to another.
        self._db = sqlite3.connect(folder.casebook_path, check_same_thread=False)
        self._db.executescript(_SCHEMA)
        self._expired_to = 0

    def add_payments(self, rows: Array, remarks: Mapping[int, bytes], serial: int) -> None:
        """Keep the remarks on these SCORED rows, and an alert for each that is flagged."""
        self._db.executemany(
            "REPLACE INTO remarks VALUES (?, ?, ?)", ((serial, *remark) for remark in remarks.items())
        )
        rows = rows.take((rows["action"] != ALLOW).nonzero()[0])
        columns = rows["time_ms"], rows["stated_ms"], rows["amount_paise"], score_of(rows["margin"])
        self._db.executemany(
            "INSERT OR IGNORE INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            _records(serial, rows, *columns, rows["action"], rows["remark"]),
        )

    def add_labels(self, rows: Array, serial: int) -> None:
        """Keep those of these LABEL rows that say fraud or good. A repeat takes the latest place."""
        rows = rows[(rows["verdict"] == FRAUD) | (rows["verdict"] == GOOD)]
        times_ms = np.where(rows["time_ms"], rows["time_ms"], rows["arrived_ms"])
        self._db.executemany(
            "REPLACE INTO labels VALUES (?, ?, ?, ?, ?)",
            _records(serial, rows, rows["verdict"] == FRAUD, rows["source"], times_ms),
        )

    def remarks(self, rows: Array) -> dict[int, bytes]:
        """The remarks on these SCORED rows. Most payments have none."""
        query = "SELECT hash, remark FROM remarks WHERE hash = ?"
        return dict(
            found for key in np.unique(rows["remark"]).tolist() for found in self._db.execute(query, [key])
        )

    def remark(self, rows: Array) -> Remark:
        """The remark on this single row, or an empty one."""
        return next((msgpack.decode(data, type=Remark) for data in self.remarks(rows).values()), Remark())

    def all_labels(self, at_once: int) -> Iterator[Array]:
        """As blocks of LABEL rows, in order of arrival."""
        cursor = self._db.execute("SELECT id, fraud, source, time_ms FROM labels ORDER BY rowid")
        while found := cursor.fetchmany(at_once):
            rows, (ids, frauds, sources, times_ms) = np.zeros(len(found), LABEL), zip(*found, strict=True)
            rows["id"] = np.frombuffer(b"".join(ids), "<u8").reshape(-1, 2)
            rows["verdict"], rows["source"], rows["time_ms"] = (
                np.where(frauds, FRAUD, GOOD),
                sources,
                times_ms,
            )
            yield rows

    def labels(self, id: Array) -> list[Verdict]:
        """A payment's latest labels, in order of arrival."""
        query = "SELECT fraud, source, time_ms FROM labels WHERE id = ? ORDER BY rowid DESC LIMIT ?"
        return [
            Verdict(bool(fraud), source.decode(errors="ignore") or None, _text(time_ms) if time_ms else None)
            for fraud, source, time_ms in self._db.execute(query, [id.tobytes(), _MOST_LABELS])
        ][::-1]

    def alerts(self, question: ListAlerts) -> tuple[list[Alert], int]:
        """The alerts with the largest expected loss, and how many there are in all."""
        found = self._db.execute(_ALERTS, [question.since_ms, question.only_open, question.most]).fetchall()
        return [_alert(*record) for _, *record in found], found[0][0] if found else 0

    def expire(self, first_serial: int) -> None:
        """Drop what belongs to payments before this serial number."""
        if first_serial > self._expired_to:
            for table in ("remarks", "alerts", "labels"):
                self._db.execute(f"DELETE FROM {table} WHERE serial <= ?", [first_serial])
            self._expired_to = first_serial

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()


@contextmanager
def checked(folder: CacheFolder) -> Iterator[None]:
    """Raise SQLite's errors as those of the cache's other files."""
    try:
        yield
    except sqlite3.OperationalError as error:
        # SQLite calls a file that has been deleted read-only, or cannot open its journal.
        raise (OSError if folder.casebook_path.exists() else FileNotFoundError)(str(error)) from None
    except sqlite3.DatabaseError as error:
        raise DamagedCache(f"has a damaged casebook ({error})") from None


def _records(serial: int, rows: Array, *columns: Array) -> Iterator[tuple[object, ...]]:
    ids = rows["id"].copy().view("V16").ravel()
    return ((serial, *values) for values in zip(*(c.tolist() for c in (ids, *columns)), strict=True))


def _alert(stated_ms: int, paise: int, score: float, action: int, stored: bytes, labelled: int) -> Alert:
    remark, amount = msgpack.decode(stored, type=Remark), paise / 100
    reasons = [reason.text for reason in remark.reasons]
    loss = round(score * amount, 2)
    return Alert(remark.id, _text(stated_ms), amount, score, loss, ACTIONS[action], bool(labelled), reasons)


def _text(time_ms: int) -> str:
    return utc_texts(np.array([time_ms]))[0]
