"""A small clean file of payments, and ways to write it differently."""

import csv
import io
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from pehra.replay.files import read_payments
from pehra.settings import Settings

HEADER = ["id", "time", "payer", "payee", "amount", "device", "fraud"]
ROWS = [
    ["001", "2026-10-02T00:14:00+05:30", "asha@okbank", "shop@ybl", "4999.00", "d1", "false"],
    ["002", "2026-10-05T12:30:00+05:30", "ravi@okbank", "mule@ybl", "123456.50", "", "true"],
    ["003", "2026-10-05T12:30:00+05:30", "asha@okbank", "tea@ybl", "12.25", "d1", "false"],
    ["004", "2026-10-20T23:59:00+05:30", "meena@okbank", "shop@ybl", "1200.00", "", "false"],
]


def as_csv(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def changed(name, change):
    """The rows with one column changed, by a function of each cell or to a list of cells."""
    place = HEADER.index(name)
    cells = [change(row[place]) for row in ROWS] if callable(change) else change
    return [[*row[:place], cell, *row[place + 1 :]] for row, cell in zip(ROWS, cells, strict=True)]


def times_as(pattern, zone="Asia/Kolkata"):
    return changed(
        "time", lambda time: datetime.fromisoformat(time).astimezone(ZoneInfo(zone)).strftime(pattern)
    )


def read(folder, content, name="payments.csv", **settings):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_payments(path, Settings(**settings))


def assert_same_payments(got, expected):
    assert got.ids == expected.ids
    np.testing.assert_array_equal(got.rows, expected.rows)
    np.testing.assert_equal(got.signals, expected.signals)


def assert_clean(folder, file):
    clean = read(folder, as_csv(), "clean.csv")
    assert file.rejects.commonest() == []
    assert_same_payments(file.block(0, len(file)), clean.block(0, len(clean)))
    assert file.fraud.tolist() == [0, 1, 0, 0]


def ids_of(file):
    return file.ids.between(0, len(file))
