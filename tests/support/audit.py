"""Whether a trial scored and learnt each payment exactly once, judged from what it committed."""

import json
from collections import Counter
from itertools import chain

import numpy as np
import polars as pl

from pehra.conditions.program import Conditions
from pehra.features.aggregates.thinning import EXACT_ENTRIES
from pehra.features.aggregates.windows import GRACE_MS
from pehra.features.payment_names import payment_names
from pehra.features.scales import HIGHEST, Encoder
from pehra.messages import wire
from pehra.messages.events import FRAUD, UNKNOWN, Payments
from pehra.messages.hashing import hash_ids
from pehra.messages.internal import Scored
from pehra.model.basis import Basis
from pehra.stages.answering import LedgerEntry
from pehra.stages.fold import Stream, Turn
from pehra.stages.hops import READ_FROM
from pehra.stages.memory import Memory
from pehra.stages.recall import Recall
from pehra.stages.score import Score
from pehra.stages.serving_state import ServingState
from pehra.stages.train import Train
from tests.support.brute_force import brute_force

_CHECKED_IN_A_PARTITION = 2000


def audit(trial, learning=True):
    """What is wrong, with how often. Empty if all was done exactly once."""
    ids = [json.loads(message)["id"] for message in trial.payments]
    faults = _payees(trial) | _order(trial, ids) | _features(trial) | _aggregates(trial)
    return audit_once_each(trial, learning) | _found(faults)


def audit_once_each(trial, learning=True):
    """The part of the audit that holds even if the number of partitions has changed."""
    ids = [json.loads(message)["id"] for message in trial.payments]
    faults = _scores(trial, ids)
    if learning:
        examples = trial.examples()
        faults |= _examples(trial, ids, examples) | _weights(trial, examples)
        faults["payments still waiting"] = trial.waiting()
    return _found(faults)


def _found(faults):
    return {name: int(count) for name, count in faults.items() if count}


def scored_and_learnt_once(trial):
    """The part of the audit that holds across an upgrade, which changes features and the model."""
    ids = [json.loads(message)["id"] for message in trial.payments]
    faults = _scores(trial, ids) | _examples(trial, ids, trial.examples()) | {"waiting": trial.waiting()}
    return {name: int(count) for name, count in faults.items() if count}


def _scores(trial, ids):
    scored = Counter(json.loads(value)["id"] for value in trial.committed(Stream.SCORES))
    return {"scores lost": len(set(ids) - set(scored)), "scores doubled": scored.total() - len(scored)}


def _features(trial):
    """Features must be those of stages that read the same committed logs in memory, and never stopped."""
    settings, expected = trial.cluster.settings, []
    for blocks in _logs(trial, Stream.PAYMENTS):
        scorer = Score(settings, ServingState(Basis(settings.signals, settings.aggregates)))
        sends = (send for block in blocks for send in scorer.step([block], Turn(0)).sends)
        expected += [send.message for send in sends if isinstance(send.message, Scored)]
    ids, codes = _as_scored(trial)
    expected_ids, expected_codes = by_id(expected)
    if not np.array_equal(ids, expected_ids):
        return {"ledger rows lost or doubled": abs(len(ids) - len(expected_ids)) or 1}
    own = np.ptp(expected_codes, axis=0) > 0  # with no labels, the reputation features stand still
    return {"features wrong": (codes != expected_codes)[:, own].any(axis=1).sum()}


def _payees(trial):
    """A payee's payments must be numbered 0, 1, 2... and be told what an unbroken stage would tell them."""
    passed = Payments.join(list(_served(trial, "payer")))
    passed = passed.take((~passed.rows["repeat"]).nonzero()[0])
    counted = pl.DataFrame({"payee": passed.rows["payee"], "n": passed.recalled["payee"]["earlier_payments"]})
    miscounted = counted.sort("n").filter(pl.col("n") != pl.int_range(pl.len()).over("payee"))
    expected = Payments.join(
        [Recall(Memory(trial.cluster.settings, "payee")).recall(served) for served in _served(trial, "payee")]
    )
    views = (
        dict(zip(p.ids[::-1], map(bytes, p.recalled["payee"][::-1]), strict=True)) for p in (passed, expected)
    )
    return {
        "payments not counted once for their payee": len(miscounted),
        "payee features wrong": len(next(views).items() - next(views).items()),
    }


def _order(trial, ids):
    """The trial keys its input by payer, so SCORE must take each payer's payments as they were sent."""
    sent = {id_: place for place, id_ in reversed(list(enumerate(ids)))}
    served = Payments.join(list(_served(trial, "payer")))
    places = pl.DataFrame({"payer": served.rows["payer"], "place": [sent.get(id_) for id_ in served.ids]})
    overtaken = places.filter(~served.rows["repeat"]).filter(pl.col("place").diff().over("payer") < 0)
    return {"payments out of order for their payer": len(overtaken)}


def _aggregates(trial):
    """What the model was given must be the definition, over the payments that the key's stage had taken."""
    settings, faults, checked = trial.cluster.settings, Counter(), Counter()
    basis, (ids, codes) = Basis(settings.signals, settings.aggregates), _as_scored(trial)
    for aggregate in settings.aggregates:
        column = basis.names.index(aggregate.name)
        scale = basis.features[column].scale
        where = Conditions({"where": aggregate.where} if aggregate.where else {}, payment_names(settings))
        for served in _served(trial, aggregate.by):
            rows, counted = served.rows, where.hold(served, len(served)).all(axis=0)
            at = (~rows["repeat"]).nonzero()[0][:: 1 + len(rows) // _CHECKED_IN_A_PARTITION]
            expected = Encoder([scale]).encode(brute_force(aggregate, rows, counted, at).reshape(-1, 1))
            found = codes[ids.searchsorted(rows["id"][at, 0]), column]
            exact, close = np.array([_promise(aggregate, rows, i) for i in at]).T
            two_percent = HIGHEST * np.log(1.02) / np.log(scale.high / scale.low)
            error = np.abs(found.astype(int) - expected[:, 0])
            faults["aggregates wrong"] += (exact & (error > 0) | close & (error > two_percent)).sum()
            checked.update((exact | close).tolist())
    return faults | Counter({"most aggregates were too late to check": checked[False] > checked[True]})


def _promise(aggregate, rows, i):
    """Whether docs/aggregates.md says that it is exact at this payment, and whether it says close.

    Trials compress time, so a frozen process can put a payment days behind its key's latest.
    """
    ahead_ms = (
        rows["time_ms"][: i + 1][rows[aggregate.by][: i + 1] == rows[aggregate.by][i]] - rows["time_ms"][i]
    )
    since_it_began, overtook = (ahead_ms > -aggregate.window_ms).sum(), (ahead_ms > 0).sum()
    kept = ahead_ms.max() <= GRACE_MS
    return kept and since_it_began <= EXACT_ENTRIES, kept and overtook <= since_it_began / 100


def _served(trial, by):
    """Each partition's payments, in the order that its stage took them."""
    for blocks in _logs(trial, READ_FROM[by]):
        yield from Memory(trial.cluster.settings, by).receive(blocks)


def _as_scored(trial):
    return by_id(ledger_blocks(trial))


def ledger_blocks(trial):
    entries = (wire.decode(value, LedgerEntry) for value in trial.committed(Stream.LEDGER))
    return [entry for entry in entries if isinstance(entry, Scored)]


def _logs(trial, stream):
    """The blocks of payments in each partition that has any."""
    name = trial.cluster.name(stream)
    for partition in range(trial.cluster.settings.kafka.partitions):
        records = chain.from_iterable(trial.reader.read(name, partition))
        if blocks := [wire.decode(record.value(), Payments) for record in records]:
            yield blocks


def _examples(trial, ids, examples):
    """A payment's examples must add up to one payment, and to one fraud if it was reported."""
    rows = np.concatenate([block.rows for block in examples])
    hashes = hash_ids(ids)[:, 0]
    order = hashes.argsort()
    places = order[hashes[order].searchsorted(rows["payment"]["id"][:, 0])]
    reported = np.array([trial.verdicts.get(id_, False) for id_ in ids])

    def net(holds, flag):
        return np.bincount(places, (1.0 * holds(rows["now"]) - holds(rows["was"])) * rows[flag], len(ids))

    return {
        "payments not taught once": (net(lambda v: v != UNKNOWN, "updates_weights") != 1).sum(),
        "reports not taught once": (net(lambda v: v == FRAUD, "updates_weights") != reported).sum(),
        "reports not told once": (net(lambda v: v == FRAUD, "updates_reputation") != reported).sum(),
    }


def _weights(trial, examples):
    settings = trial.cluster.settings
    train = Train(settings, Basis(settings.signals, settings.aggregates))
    for start in range(0, len(examples), 100):
        train.step(examples[start : start + 100], Turn(0))
    saved, expected = trial.learner(), train.learner.state()
    return {
        "weights wrong": ((saved.weights != expected.weights) | (saved.squares != expected.squares)).sum()
    }


def by_id(blocks):
    ids = np.concatenate([block.rows["id"][:, 0] for block in blocks])
    order = ids.argsort()
    return ids[order], np.concatenate([block.codes for block in blocks])[order]
