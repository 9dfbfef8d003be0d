"""What fifty rules and ten aggregates cost the scorer.

Live, the deployments take turns under the same offered load, after enough history to warm the model. In
memory, the stages take the same batches in turn, without Kafka's own cost to dilute the difference.
"""

import json
import random
import time
from itertools import product
from statistics import mean, median

from benchmarks.speed import latency, traffic
from benchmarks.speed.systems import running
from benchmarks.tables import column, spread, table
from pehra.messages.incoming import Parser
from pehra.messages.outgoing import render
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.units import HOUR_MS
from pehra_sim import label_messages, payment_messages

_HISTORY_DAYS = 4
_BATCHES = {5: 400, 20: 400, 100: 100, 2000: 10}
"""How many of each size are timed."""

AGGREGATES = [
    dict(zip(("name", "by", "op", "of", "window", "where"), declared, strict=True))
    for declared in [
        ("sent_1h", "payer", "count", None, "1h", None),
        ("spent_1d", "payer", "sum", "amount", "1d", None),
        ("largest_7d", "payer", "max", "amount", "7d", None),
        ("payees_1d", "payer", "distinct", "payee", "1d", None),
        ("probes_1h", "payer", "count", None, "1h", "amount < 50 AND kind = 'p2p'"),
        ("devices_30d", "payer", "distinct", "device", "30d", None),
        ("payers_1h", "payee", "distinct", "payer", "1h", "kind = 'p2p'"),
        ("received_1d", "payee", "sum", "amount", "1d", None),
        ("collects_1d", "payee", "count", None, "1d", "channel = 'collect'"),
        ("largest_in_1d", "payee", "max", "amount", "1d", None),
    ]
]
_CONDITIONS = [
    "amount > {n} * 40000 AND new_payee = 0 AND payee_age_days < 7",
    "amount > {n} * 10000 AND hour < 5 AND kind = 'p2p'",
    "new_device AND amount_over_usual > {n} * 20 AND channel IN ('intent', 'contact')",
    "payee IN ('mule{n}@okbank', 'mule{n}@ybl', 'shop{n}@axl') OR payer = 'stolen{n}@okbank'",
    "mcc IN (7995, 6051, 4829) AND amount BETWEEN {n} * 5000 AND 100000 AND score > 0.01",
    "{payers} >= {n} * 10 AND channel = 'collect' AND amount > 2000",
    "{sent} > {n} * 5 AND amount < 50 AND NOT (kind = 'p2m')",
    "{spent} / amount > {n} * 3 AND amount > 20000 AND new_payee < 30",
    "coalesce(payee_frauds, 0) > {n} AND payee_goods_since = 0",
    "score > 1 - 0.2 / {n} AND amount % 1000 = 0 AND device IS NOT NULL",
]


def rules(**names):
    """Five of each form, ever stricter. The loosest of each is in shadow."""
    return [
        {"name": f"rule_{place}", "when": when.format(n=n, **names), "action": "review", "shadow": n == 1}
        for place, (when, n) in enumerate(product(_CONDITIONS, range(1, 6)))
    ]


SETUPS = {
    "None": {},
    "50 rules": {"rules": rules(payers="payee_newcomers_1h", sent="payments_1h", spent="day_spend * 1000")},
    "50 rules, 10 aggregates": {
        "rules": rules(payers="payers_1h", sent="sent_1h", spent="spent_1d"),
        "aggregates": AGGREGATES,
    },
}


def measure(options, broker):
    live = {rate: {title: [] for title in SETUPS} for rate in options.rule_rates}
    for _, title in product(range(options.repeats if live else 0), SETUPS):
        settings = {name: json.dumps(value) for name, value in SETUPS[title].items()}
        with running("pehra", broker, None, **settings) as system:
            latency.take_in(system, traffic.next_days(traffic.simulation(_HISTORY_DAYS), _HISTORY_DAYS))
            for rate in live:
                before_s = system.cpu_s()[0]
                step = latency.load("pehra", system, rate, options.rung_seconds)
                cpu_us = 1e6 * (system.cpu_s()[0] - before_s) / step["scored"]
                live[rate][title].append({"cpu_us": cpu_us, "p99_ms": step["latency_ms"]["p99"]})
    return {"live": live, "in_memory": _in_memory()}


def _in_memory():
    """The mean microseconds of CPU for a batch, by its size and then by setup."""
    pipelines = {title: Pipeline(Settings(**setup)) for title, setup in SETUPS.items()}
    simulation, parser = traffic.simulation(_HISTORY_DAYS + 3), Parser(Settings())
    for _ in range(4 * _HISTORY_DAYS):
        payments, labels = simulation.advance(6 * HOUR_MS)
        for pipeline in pipelines.values():
            pipeline.score(parser.payments(payment_messages(payments), [0] * len(payments))[0])
            pipeline.learn(parser.labels(label_messages(labels))[0], simulation.now_ms)
    messages, spent = payment_messages(simulation.advance(72 * HOUR_MS)[0]), {}
    shuffler = random.Random(0)
    for size, count in _BATCHES.items():
        spent[size] = {title: [] for title in SETUPS}
        for start in range(0, size * count, size):
            for title in shuffler.sample(list(SETUPS), len(SETUPS)):  # the first finds the caches cold
                spent[size][title].append(_cpu_us(pipelines[title], parser, messages[start : start + size]))
        messages = messages[size * count :]
    return {size: {title: mean(times) for title, times in by.items()} for size, by in spent.items()}


def _cpu_us(pipeline, parser, messages):
    began_ns = time.process_time_ns()
    list(render(pipeline.score(parser.payments(messages, [0] * len(messages))[0])[0]))
    return (time.process_time_ns() - began_ns) / 1000


def report(results):
    rows = []
    for rate, runs in results["live"].items():
        bare = median(column(runs["None"], "cpu_us"))
        for title, own in runs.items():
            cpu_us = column(own, "cpu_us")
            added = f"{median(cpu_us) / bare - 1:+.0%}"
            rows.append([f"{rate:,}", title, spread(cpu_us, 1), added, spread(column(own, "p99_ms"))])
    batches = [
        [size, *(f"{us:,.0f} ({us / by['None'] - 1:+.0%})" for us in by.values())]
        for size, by in results["in_memory"].items()
    ]
    live = table("Rules, live", ["Rate", "Declared", "Scorer's µs a payment", "Added", "p99 ms"], rows)
    return live + "\n" + table("Rules, in memory: µs a batch", ["Payments", *SETUPS], batches)
