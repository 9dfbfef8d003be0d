"""Latency of `pehra serve`, beside the Kafka path and beside an empty handler on the same server.

Requests keep their schedule whatever the server does, and are timed from when they were due. During the
first step, other payments go straight to Kafka and their scores are read from it, so both paths meet the
same scorer at the same moments. The client shares the machine's cores with the server and the broker.
"""

import asyncio
import itertools
import re
import sys
import time
from collections import Counter
from contextlib import closing

import numpy as np
import orjson
import uvloop
from confluent_kafka import Producer
from fastapi import FastAPI, Response

from benchmarks.speed import traffic
from benchmarks.speed.latency import BUDGET_MS, take_in
from benchmarks.speed.systems import cpu_s, peak_mib, running
from benchmarks.tables import note, table
from pehra.api import server
from pehra.kafka.cluster import Cluster
from pehra.kafka.tail import Tail
from pehra.settings import Settings
from pehra.settings.api import Api
from pehra.stages.fold import Stream
from tests.support.deployment import Process

_HISTORY_DAYS = 5
_FIRST_STEP_RATE, _KAFKA_RATE = 1000, 250
_CONNECTIONS = 900
_HEAD = b"POST /v1/score HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n"


def measure(options, broker):
    ladder = [(rate, options.rung_seconds) for rate in options.request_ladder]
    with running("pehra", broker, None) as system:
        simulation, deployment = traffic.simulation(1000), system.deployment
        take_in(system, traffic.next_days(simulation, _HISTORY_DAYS))
        days = (traffic.next_days(simulation, 1).payments for _ in itertools.count())
        payments = (payment for day in days for _, payment in day)
        cluster = Cluster(Settings(kafka={"bootstrap": deployment.bootstrap, "prefix": deployment.prefix}))
        serve = deployment.start("serve", "--port=0").ready()
        first, direct = _beside_kafka(serve, cluster, payments, options.request_seconds)
        results = {"Kafka path": [direct], "pehra serve": [first, *_climb(serve, payments, ladder)]}
        deployment.processes.append(
            empty := Process([sys.executable, "-m", __spec__.name], None, deployment.folder / "empty.log")
        )
        return results | {"Empty handler": _climb(empty, itertools.repeat(next(payments)), ladder)}


def _beside_kafka(process, cluster, payments, seconds):
    both = _taken(payments, (_FIRST_STEP_RATE + _KAFKA_RATE) * seconds)
    stride = _FIRST_STEP_RATE // _KAFKA_RATE + 1
    direct = both[::stride]
    del both[::stride]

    async def run(tail):
        links = await _connect(process)
        over_http = _over_http(process, both, _FIRST_STEP_RATE, links)
        return await asyncio.gather(over_http, _over_kafka(producer, topic, tail, direct))

    producer, topic = (
        Producer(cluster.producer_config() | {"linger.ms": 1}),
        cluster.name(Stream.TRANSACTIONS),
    )
    producer.list_topics(topic, 10)
    with closing(Tail(cluster)) as tail:
        tail.follow(cluster.name(Stream.SCORES))
        while not tail.caught_up:
            tail.more(0.05)
        return uvloop.run(run(tail))


def _climb(process, payments, ladder):
    steps = []
    for rate, seconds in ladder:
        steps.append(uvloop.run(_over_http(process, _taken(payments, rate * seconds), rate)))
        if not _holds(steps[-1]):
            break
    return steps


def _taken(payments, count):
    return list(itertools.islice(payments, int(count)))


async def _on_schedule(payments, rate):
    began_s = time.monotonic()
    for number, payment in enumerate(payments):
        due_s = began_s + number / rate
        if (early_s := due_s - time.monotonic()) > 0:
            await asyncio.sleep(max(early_s, 0.001))
        yield due_s, payment


async def _connect(process):
    host, port = process.api.removeprefix("http://").split(":")
    return [await asyncio.open_connection(host, port) for _ in range(_CONNECTIONS)]


async def _over_http(process, payments, rate, links=None):
    links = links or await _connect(process)
    due, latencies_s, outcomes = asyncio.Queue(), [], Counter()

    async def caller(reader, writer):
        with closing(writer):
            while job := await due.get():
                due_s, payment = job
                writer.write(_HEAD % len(payment) + payment)
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
                latencies_s.append(time.monotonic() - due_s)
                outcomes["unscored"] += b" 200 " not in head[:16] or b"timed_out" in body

    callers, began_s = asyncio.gather(*(caller(*link) for link in links)), cpu_s(process)
    async for job in _on_schedule(payments, rate):
        due.put_nowait(job)
    for _ in links:
        due.put_nowait(None)
    await callers
    cost = {"cpu_us": (cpu_s(process) - began_s) / len(payments) * 1e6, "peak_mib": peak_mib(process)}
    return _step(rate, latencies_s) | outcomes | cost


async def _over_kafka(producer, topic, tail, payments):
    due, latencies_s = {}, []

    async def read():
        while len(latencies_s) < len(payments):
            ours = [due.pop(key) for record in tail.more() if (key := record.key()) in due]
            latencies_s.extend(time.monotonic() - due_s for due_s in ours)
            await asyncio.sleep(0.001)

    reading = asyncio.create_task(read())
    async for due_s, payment in _on_schedule(payments, _KAFKA_RATE):
        key = orjson.loads(payment)["id"].encode()
        due[key] = due_s
        producer.produce(topic, payment, key)
    await asyncio.wait_for(reading, 60)
    return _step(_KAFKA_RATE, latencies_s)


def _step(rate, latencies_s):
    p50, p99, most = (1000 * np.percentile(latencies_s, [50, 99, 100])).tolist()
    note(f"{rate:,} a second: p99 {p99:,.0f} ms")
    return {"rate": rate, "p50": p50, "p99": p99, "max": most}


def _holds(step):
    return step["p99"] < BUDGET_MS


def report(results):
    columns = {"rate": "Rate", "p50": "p50 ms", "p99": "p99 ms", "max": "Max ms", "unscored": "Not scored"}
    columns |= {"cpu_us": "Server's CPU µs a request", "peak_mib": "Peak MiB"}
    rows = [
        [title, *(f"{step[name]:,.0f}" if name in step else "–" for name in columns)]
        for title, steps in results.items()
        for step in steps
    ]
    highest = [
        f"{title} {max((step['rate'] for step in results[title] if _holds(step)), default=0):,}"
        for title in ("pehra serve", "Empty handler")
    ]
    return (
        table("Requests", ["Path", *columns.values()], rows)
        + "\nThe first two rows are of the same run.\n"
        + f"Highest rate that held p99 under {BUDGET_MS} ms: {'; '.join(highest)}"
    )


async def _empty(request):
    await request.body()
    return Response(b"{}")


if __name__ == "__main__":
    app, listener = FastAPI(), server.bind(Api(port=0))
    app.add_route("/v1/score", _empty, ["POST"])
    listener.listen()
    print(f"Serving at {server.url_of(listener)}", flush=True)
    uvloop.run(server.http_server(app).serve([listener]))
