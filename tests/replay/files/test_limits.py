"""A file past a limit is refused by name, in a process that could not hold it."""

import gzip
import subprocess
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl

from tests.support.files import HEADER

READ_EACH = """
import os, resource, sys
os.environ["POLARS_MAX_THREADS"] = "2"  # each thread's stack counts against the cap
from pathlib import Path
from pehra.errors import PehraError
from pehra.replay.files import read_payments
from pehra.settings import Settings

resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
for name in sys.argv[1:]:
    try:
        read_payments(Path(name), Settings())
    except PehraError as error:
        print(str(error).replace("\\n", " "))
"""


def test_oversized_and_deeply_nested_files_are_refused_under_a_cap_on_memory(tmp_path):
    three_gigabytes, header = gzip.compress(b"a" * 10**7) * 300, ",".join(HEADER).encode() + b"\n"
    files = {
        "line.csv.gz": (gzip.compress(header) + three_gigabytes, "limit of 4,000,000 characters"),
        "quoted.csv.gz": (
            gzip.compress(header + b'"') + gzip.compress(b"aaa\n" * 10**7) * 75,
            "limit (4000000)",
        ),
        "line.jsonl.gz": (
            gzip.compress(b'{"id":1}\n{"id":"') + three_gigabytes,
            "limit of 4,000,000 characters",
        ),
        "whole.json.gz": (gzip.compress(b'[{"id":"') + three_gigabytes, "limit of 400,000,000 characters"),
        "wide.csv": (header.rstrip() + b",x" * 200_000, "the limit is 2,000"),
        "wide-row.csv": (header + b"x," * 200_000, "more cells than the header"),
        "deep.json": (b"[" * 10**6, "recursion depth"),
        "deep.jsonl": ((b'{"a":' * 10_000 + b"\n") * 2, "1,000 levels"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    pl.DataFrame({str(n): [1] for n in range(2001)}).write_parquet(tmp_path / "wide.parquet")
    with ZipFile(tmp_path / "huge.xlsx", "w", ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", "")
        book.filelist[0].file_size = 3 * 10**9  # what the archive says it unpacks to
    files |= {
        "wide.parquet": (None, "the limit is 2,000"),
        "huge.xlsx": (None, "limit of 1,000,000,000 bytes"),
    }

    result = subprocess.run(
        [sys.executable, "-c", READ_EACH, *files], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    for (_, expected), said in zip(files.values(), result.stdout.splitlines(), strict=True):
        assert expected in said
