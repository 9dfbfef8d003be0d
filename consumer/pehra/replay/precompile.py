"""A few made-up payments through every stage, so that no real one waits for the compiler."""

import numpy as np

from pehra.compiled import Array
from pehra.decisions.reasons import Reasons
from pehra.decisions.rules import Rules
from pehra.messages import columns
from pehra.messages.events import FRAUD, LABEL, PAYMENT, Labels, Payments
from pehra.messages.formats import Decoder
from pehra.messages.formats.schema import Schema
from pehra.messages.hashing import Hasher
from pehra.messages.outgoing import render
from pehra.model.adwin import ADWIN
from pehra.monitor.regret import Comparator, Evidence
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.settings.rules import Rule
from pehra.stages.fold import Turn
from pehra.stages.memory import Memory
from pehra.stages.order.resends import stamp_origin
from pehra.stages.order.tickets import Dispenser, ticket_name
from pehra.stages.score import Thresholds
from pehra.units import DAY_MS, HOUR_MS


def precompile(settings: Settings, learning: bool) -> None:
    """It also builds every stage, so a setting that one of them refuses fails here, at the start."""
    _parse(settings)
    _hop(settings)
    pipeline = Pipeline(settings)
    pipeline.serving_state.warm = True
    count = 2048  # enough to make the tables grow
    rows = np.zeros(count, PAYMENT)
    rows["id"] = np.random.default_rng(0).integers(1, 2**63, (count, 2))
    rows["payer"] = rows["payee"] = rows["id"][:, 0]
    rows["time_ms"] = DAY_MS + np.arange(count) * HOUR_MS
    if settings.rules or settings.decisions.rules:  # the file may have none yet
        pipeline.serving_state.rules = Rules([Rule(name="all", when="TRUE", action="review", shadow=True)])
    scores, [scored] = pipeline.score(Payments(rows, [""] * count, {}))
    Reasons(pipeline.serving_state).of(np.ones((scored.codes.shape[1], 1)), scored.codes[:1], np.arange(1))
    pipeline.scorer.save(Turn(DAY_MS, offset=1))
    pipeline.scorer.load(Thresholds(pipeline.scorer.policy.budget.history))
    pipeline.scorer.status()
    render(scores)
    if learning:
        _learn(pipeline, rows)


def _learn(pipeline: Pipeline, scored: Array) -> None:
    """With one report on these PAYMENT rows, and one that comes before its payment."""
    labels, evidence = np.zeros(2, LABEL), Evidence(pipeline.basis)
    labels["id"], labels["verdict"] = [scored["id"][0], scored["id"][0] + 1], FRAUD
    ADWIN().update(0)
    for examples in pipeline.learn(Labels(labels), int(scored["time_ms"][-1])):
        evidence.add(examples)
    Comparator(pipeline.basis).losses(evidence.spans()["total"])
    pipeline.joiner.cache.age(0, window_ms=0)  # seals a segment, in which the next payment is looked up
    late = scored[-1:].copy()
    late["id"] = labels["id"][1]
    pipeline.score(Payments(late, [""], {}))
    pipeline.learn(Labels(labels[:0]), int(late["time_ms"][0]))


def _hop(settings: Settings) -> None:
    """Tickets and the check for resends. A Pipeline uses neither, so its payments would not compile them."""
    payments = Payments(np.ones(1, PAYMENT), [""], {})
    payments.recalled[ticket_name("payer")] = Dispenser(1).issue(payments.rows, "payer")
    stamp_origin(payments, 1, np.arange(1))
    list(Memory(settings, "payer").receive([payments]))


def _parse(settings: Settings) -> None:
    columns.addresses(Hasher("any key"), ["a@bank"])
    if settings.schema_registry.url:
        empty = Schema("AVRO", '{"type": "record", "name": "Empty", "fields": []}', {})
        Decoder([("id",)], lambda _: empty).decode([bytes(5)])
