"""How long an analyst waits for `pehra explain` and `pehra alerts`, with a full cache in one partition.

The ledger is filled directly, with the scale benchmark's payments. Commands are timed from their start as
processes, and each asks about another payment, so that none finds its page in memory.
"""

import json
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from msgspec import structs

from benchmarks.speed.scale import Sample
from benchmarks.speed.topics import Topics
from benchmarks.tables import note, spread, table
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish
from pehra.messages.hashing import hash_ids
from pehra.messages.internal import ALLOW
from pehra.messages.outgoing import Reason, Scores
from pehra.messages.remarks import attach_remarks
from pehra.settings import Settings
from pehra.stages.fold import Send, Stream
from tests.support.deployment import Deployment
from tests.support.http import request

_REASONS = [Reason("amount_over_usual", "amount is 14 times this payer's usual", 2.1)] * 3
_BATCHES_AT_ONCE, _ASKED = 100, 10


def measure(options, broker):
    cached = max(options.cached)
    with (
        tempfile.TemporaryDirectory(prefix="pehra-bench-") as folder,
        Topics(*broker) as topics,
        Deployment(topics.bootstrap, topics.prefix, Path(folder), kafka__partitions=1) as deployment,
    ):
        learner, serve = deployment.start("learn").ready(), deployment.start("serve", "--port=0").ready()
        note(f"Caching {cached:,} payments")
        sent = _fill(deployment, cached)
        learner.wait_for(
            lambda: time.sleep(1) or learner.metric("cached_payments") >= sent, "the cache", 1800
        )
        ids = [f"T{number}" for number in np.random.default_rng(0).integers(sent, size=2 * _ASKED)]
        seconds = {
            "pehra explain ID": [_timed(deployment, "explain", id) for id in ids[:_ASKED]],
            "GET /v1/payments/ID": [_timed_get(serve, id) for id in ids[_ASKED:]],
            "pehra alerts --limit 50": [
                _timed(deployment, "alerts", "--limit=50") for _ in range(options.repeats)
            ],
            "pehra alerts, all": [_timed(deployment, "alerts") for _ in range(options.repeats)],
        }
        [casebook] = Path(folder).rglob("casebook")
        learner.stop()
        return {"cached": sent, "seconds": seconds, "casebook_bytes": casebook.stat().st_size / sent}


def _fill(deployment, cached):
    cluster = Cluster(Settings(kafka={"bootstrap": deployment.bootstrap, "prefix": deployment.prefix}))
    batches, sent = Sample().ledger(cached), 0
    while sent < cached:
        sends = []
        for scored, _, mark in islice(batches, _BATCHES_AT_ONCE):
            sends += [Send(Stream.LEDGER, _named(scored, sent)), Send(Stream.LEDGER, mark)]
            sent += len(scored.rows)
        publish(cluster, sends)
    return sent


def _named(scored, first):
    rows = scored.rows
    ids = [f"T{number}" for number in range(first, first + len(rows))]
    rows["id"], rows["remark"] = hash_ids(ids), 0
    reasons = dict.fromkeys((rows["action"] != ALLOW).nonzero()[0].tolist(), _REASONS)
    return structs.replace(scored, remarks=attach_remarks(Scores(ids, rows, None, None, reasons, 0)))


def _timed(deployment, *command):
    began_s = time.monotonic()
    done = deployment.run(*command, "--json")
    if done.returncode or not json.loads(done.stdout):
        raise RuntimeError(f"pehra {command[0]} found nothing: {done.stderr}")
    return time.monotonic() - began_s


def _timed_get(serve, id):
    began_s = time.monotonic()
    if (reply := request(f"{serve.api}/v1/payments/{id}")).status != 200:
        raise RuntimeError(reply.body["detail"])
    return time.monotonic() - began_s


def report(results):
    rows = [[question, spread(seconds, 2)] for question, seconds in results["seconds"].items()]
    return (
        table(f"Questions, with {results['cached']:,} cached payments", ["Question", "Seconds"], rows)
        + f"\nThe casebook takes {results['casebook_bytes']:.1f} bytes for each cached payment."
    )
