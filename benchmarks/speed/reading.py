"""What it costs to read a payment: from a message in each format, and from each kind of file.

Messages are simulated, and parsed with a keyed hash as a deployment does. The registry is a dictionary,
since a schema is fetched only once. Each file is read by a process of its own, whose CPU time counts all its
threads and leaves out imports.
"""

import gzip
import io
import json
import multiprocessing
import shutil
import tempfile
import time
from base64 import b64encode
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from pathlib import Path

import fastavro
import polars as pl
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2

from benchmarks.speed.traffic import next_days, simulation
from benchmarks.tables import column, note, spread, table
from pehra.messages.formats.schema import Schema
from pehra.messages.incoming import Parser
from pehra.replay.files import read_payments
from pehra.settings import Settings

_SETTINGS = Settings(secret="benchmark")
_PAYMENTS = 50_000
_BATCHES = (1, 20, 1000)
_TEXTS = ("id", "payer", "payee", "device", "kind", "channel", "mcc", "outcome")
_MOST_ROWS = {"p.xlsx": 1_000_000, "p.json": 1_000_000}
"""A sheet holds no more, and Pehra takes one JSON document of little more."""


def measure(options, _broker):
    documents = [json.loads(value) for _, value in next_days(simulation(2, _PAYMENTS), 2).payments]
    documents = [{name: document.get(name) for name in ("time", "amount", *_TEXTS)} for document in documents]
    messages = {name: _parsing(*write(documents), options.repeats) for name, write in _FORMATS.items()}
    return {"messages": messages, "files": [run for rows in options.rows for run in _files(documents, rows)]}


def _json(documents):
    return None, [json.dumps(document).encode() for document in documents]


def _debezium(documents):
    source = {"connector": "postgresql", "table": "payments"}
    return _json({"before": None, "after": row, "source": source, "op": "c", "ts_ms": 1} for row in documents)


def _json_schema(documents):
    return Schema("JSON", "{}", {}), _json(documents)[1]


def _avro(documents):
    kinds = {name: ["null", "string"] for name in _TEXTS}
    kinds |= {"time": {"type": "long", "logicalType": "timestamp-millis"}, "amount": "double"}
    schema = {"type": "record", "name": "P", "fields": [{"name": n, "type": t} for n, t in kinds.items()]}
    parsed, values = fastavro.parse_schema(schema), []
    for document in documents:
        fastavro.schemaless_writer(out := io.BytesIO(), parsed, _typed(document))
        values.append(out.getvalue())
    return Schema("AVRO", json.dumps(schema), {}), values


def _protobuf(documents):
    kinds = {name: {"type": "TYPE_STRING"} for name in _TEXTS}
    kinds |= {"time": {"type_name": ".google.protobuf.Timestamp"}, "amount": {"type": "TYPE_DOUBLE"}}
    fields = [{"name": name, "number": n, **kind} for n, (name, kind) in enumerate(kinds.items(), 1)]
    file = descriptor_pb2.FileDescriptorProto(
        name="p.proto",
        syntax="proto3",
        dependency=[timestamp_pb2.DESCRIPTOR.name],
        message_type=[{"name": "P", "field": fields}],
    )
    descriptor_pool.Default().Add(file)
    message = message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName("P"))
    values = [b"\0" + message(**_typed(document)).SerializeToString() for document in documents]
    return Schema("PROTOBUF", b64encode(file.SerializeToString()).decode(), {}), values


def _typed(document):
    texts = {name: None if document[name] is None else str(document[name]) for name in _TEXTS}
    return document | texts | {"time": datetime.fromisoformat(document["time"])}


_FORMATS = {
    "JSON": _json,
    "Debezium": _debezium,
    "JSON Schema": _json_schema,
    "Avro": _avro,
    "Protobuf": _protobuf,
}


def _parsing(schema, values, repeats):
    """Microseconds of CPU for each payment, by the size of the batch."""
    parser = Parser(_SETTINGS, {1: schema}.get)
    values = [b"\0\0\0\0\1" + value for value in values] if schema else values

    def cost_us(size):
        batches = [values[start : start + size] for start in range(0, min(len(values), 2000 * size), size)]
        started = time.process_time()
        read = sum(len(parser.payments(batch, [0] * len(batch))[0]) for batch in batches)
        assert read == sum(map(len, batches))
        return (time.process_time() - started) / read * 1e6

    cost_us(max(_BATCHES))
    return [{size: cost_us(size) for size in _BATCHES} for _ in range(repeats)]


def _files(documents, rows):
    sample = pl.DataFrame(documents, infer_schema_length=None)
    frame = pl.concat([sample.lazy()] * (1 + rows // len(sample))).head(rows)
    frame = frame.with_row_index("n").with_columns(id=pl.format("T{}", "n")).drop("n")
    writers = {
        "p.csv": frame.sink_csv,
        "quoted.csv": lambda path: frame.sink_csv(path, quote_style="always"),
        "p.csv.gz": lambda path: _gzipped(frame.sink_csv, path),
        "p.jsonl": frame.sink_ndjson,
        "p.json": lambda path: frame.head(_MOST_ROWS[path.name]).collect().write_json(path),
        "p.parquet": frame.sink_parquet,
        "p.xlsx": lambda path: frame.head(_MOST_ROWS[path.name]).collect().write_excel(path),
    }
    for name, write in writers.items():
        note(f"Reading {name} of {min(rows, _MOST_ROWS.get(name, rows)):,} rows")
        with tempfile.TemporaryDirectory(prefix="pehra-bench-") as folder:
            write(path := Path(folder, name))
            sample.head(100).write_csv(small := Path(folder, "small.csv"))
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                yield {"file": name} | process.submit(_read, path, small).result()


def _gzipped(write, path):
    write(plain := path.with_suffix(""))
    with plain.open("rb") as source, gzip.open(path, "wb", compresslevel=1) as target:
        shutil.copyfileobj(source, target)


def _read(path, small):
    read_payments(small, _SETTINGS)  # loads the compiled code
    started, cpu_started = time.perf_counter(), time.process_time()
    file = read_payments(path, _SETTINGS)
    assert not file.rejects
    seconds, cpu_s = time.perf_counter() - started, time.process_time() - cpu_started
    peak_kib = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return {
        "rows": len(file),
        "seconds": seconds,
        "cpu_us": cpu_s / len(file) * 1e6,
        "peak_mib": peak_kib / 1024,
    }


def report(results):
    messages = [
        [name, *(spread(column(runs, size), 2 if size > 1 else 0) for size in _BATCHES)]
        for name, runs in results["messages"].items()
    ]
    files = [
        [
            run["file"],
            f"{run['rows']:,}",
            f"{run['seconds']:.2f}",
            f"{run['cpu_us']:.1f}",
            f"{run['peak_mib']:,.0f}",
        ]
        for run in results["files"]
    ]
    sizes = [f"In batches of {size:,}" for size in _BATCHES]
    return (
        table("Parsing: µs of CPU for each payment", ["Format", *sizes], messages)
        + "\n"
        + table("Reading files", ["File", "Rows", "Seconds", "µs of CPU a row", "Peak MiB"], files)
    )
