"""A sample of every stored format. `python -m tests.support.formats` freezes them, once for each release."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from pehra.decisions.outlook import OUTLOOK, Outlook
from pehra.decisions.rule_grades import RuleGrades
from pehra.features.payee import PAYEE_PROFILE
from pehra.features.payer import PROFILE
from pehra.features.recent_ids import IdPage
from pehra.features.tracker import Page
from pehra.kafka.checkpoint import Checkpoint, Landmark
from pehra.kafka.cluster import Cluster
from pehra.kafka.records import records_of
from pehra.kafka.start import Start
from pehra.labels.delays import ReportDelays
from pehra.labels.outage import OutageDetector
from pehra.labels.rule import KNOWN
from pehra.labels.waiting import PENDING
from pehra.messages import wire
from pehra.messages.decision import RuleSet
from pehra.messages.events import LABEL, PAYMENT, Labels, Payments
from pehra.messages.incoming import Parser
from pehra.messages.internal import (
    EXAMPLE,
    SCORED,
    Blocking,
    CarriedOver,
    Erase,
    Examples,
    LabelProgress,
    LearnerProgress,
    Model,
    Reputations,
    Scored,
    Suspects,
)
from pehra.messages.questions import Explain
from pehra.model.basis import Basis
from pehra.model.grades import Grades
from pehra.model.learner import LearnerState
from pehra.model.versions import Part, Snapshot
from pehra.replay.pipeline import Pipeline
from pehra.service.dead_letters import Retried
from pehra.service.keys import GeneratedKey
from pehra.service.manifest import Manifest
from pehra.settings import Settings
from pehra.stages.answering import LabelHistory, LedgerEntry
from pehra.stages.commands import Pause, Sent
from pehra.stages.erasures import Erased
from pehra.stages.fold import Send, Stream
from pehra.stages.hops import hops
from pehra.stages.join import Entry, Join
from pehra.stages.memory import Memory, Replayed
from pehra.stages.recall import Recall, RecallCheckpoint
from pehra.stages.route import RouteCheckpoint, RoutePayments
from pehra.stages.score import Saved, Score, ScoreCheckpoint, Thresholds
from pehra.stages.serving_state import ServingState
from pehra.stages.train import Train, TrainCheckpoint
from pehra.storage.folder import CacheFolder
from pehra.storage.join_state import CarriedLabels, JoinCheckpoint
from tests.support.events import at_ms, label, labels, payment, payments

FROZEN = Path(__file__).parents[1] / "formats"
BASIS = Basis(Settings().signals)
TRAIN = Train(Settings(), BASIS)
PROBE = payment("probe", 72, payer="p3@bank", payee="s3@bank", amount=5000)

_SCORE = Score(Settings(), ServingState(BASIS))
_ROUTE = RoutePayments(Parser(Settings()), 1, hops(Settings()))
_RECALL = Recall(Memory(Settings(), "payee"))
_RULES = RuleSet.of(("a",))
_FEATURES = ("a", "b"), np.ones((1, 2), "<u2")
_MESSAGES = {
    "payments": (Payments, Payments(np.ones(1, PAYMENT), ["T1"], {"age": np.ones(1)})),
    "scored": (Entry, Scored(np.ones(1, SCORED), *_FEATURES)),
    "waiting": (Entry, CarriedOver(np.ones(1, SCORED), *_FEATURES, np.ones(1, KNOWN))),
    "labels": (Entry, Labels(np.ones(1, LABEL))),
    "progress": (Entry, LabelProgress(0, 1, 2, True, 3)),
    "suspects": (Entry, Suspects(True)),
    "examples": (Examples, Examples(np.ones(1, EXAMPLE), *_FEATURES)),
    "replayed": (Saved, Replayed(b"digest", 1, 2)),
    "page": (Saved, Page(0, np.ones(1, PROFILE))),
    "thresholds": (Saved, Thresholds(_SCORE.policy.budget.history)),
    "learner": (LearnerState | Grades, TRAIN.learner.state()),
    "grades": (LearnerState | Grades, TRAIN.grades),
    "model": (Model, TRAIN.learner.model(1, 0)),
    "blocking": (Blocking, Blocking(True)),
    "snapshot": (Snapshot, TRAIN.snapshot()),
    "pause": (Sent, Pause(True)),
    "part": (Sent, Part("1", 0, 1, b"data")),
    "manifest": (Manifest, Manifest.of(Settings())),
    "start": (Start, Start([1, 2])),
    "checkpoint": (Checkpoint, Checkpoint(5, b"state", Landmark(4, 1))),
    "score_checkpoint": (ScoreCheckpoint, wire.decode(_SCORE.checkpoint(), ScoreCheckpoint)),
    "join_checkpoint": (JoinCheckpoint, JoinCheckpoint()),
    "train_checkpoint": (TrainCheckpoint, TrainCheckpoint()),
    "route_checkpoint": (RouteCheckpoint, wire.decode(_ROUTE.checkpoint(), RouteCheckpoint)),
    "recall_checkpoint": (RecallCheckpoint, wire.decode(_RECALL.checkpoint(), RecallCheckpoint)),
    "payee_page": (Saved, Page(0, np.ones(1, PAYEE_PROFILE), "payee")),
    "ids": (Saved, IdPage(0, np.ones(2, "<u8"))),
    "scored_by_rules": (Entry, Scored(np.ones(1, SCORED), *_FEATURES, rule_set=_RULES)),
    "waiting_labels": (Entry, CarriedLabels(np.ones(1, PENDING), OutageDetector(), ReportDelays())),
    "label_history": (LedgerEntry, LabelHistory(np.ones(1, LABEL))),
    "question": (LedgerEntry, Explain("token", ["T1"])),
    "learner_progress": (LearnerProgress, LearnerProgress(1)),
    "rule_grades": (RuleGrades, RuleGrades((_RULES,), {"a": (2.0, 1.0)}, 3)),
    "outlook": (Outlook, Outlook(0, np.ones(1, OUTLOOK))),
    "erase": (Erase, Erase(1)),
    "erased": (Erased, Erased(1, 2, 3)),
    "retried": (Retried, Retried(b"\x01", 2)),
    "key": (GeneratedKey, GeneratedKey("made up")),
}
SAMPLES = {name: (expected, wire.encode(message)) for name, (expected, message) in _MESSAGES.items()}


def freeze(folder):
    """The messages, and the model file, disk cache and one reputation that three days leave behind."""
    for name, (_, data) in SAMPLES.items():
        (folder / f"{name}.message").write_bytes(data)
    pipeline = Pipeline(Settings())
    pipeline.joiner = Join(Settings(), BASIS, CacheFolder(folder / "cache", "frozen"))
    for i in range(0, 144, 2):
        fields = [
            {"payer": f"p{k % 7}@bank", "payee": f"s{k % 10}@bank", "amount": 9 + k} for k in (i, i + 1)
        ]
        pipeline.score(payments([payment(f"T{i + k}", i / 2, **fields[k]) for k in (0, 1)]))
        pipeline.learn(labels([label(f"T{i + 1}")] if i % 10 == 2 else []), at_ms(i / 2))
    pipeline.save(folder / "model.pehra")
    pipeline.joiner.committed()
    pipeline.joiner.close()
    stored = records_of(
        Cluster(Settings()), Send(Stream.MODEL, Reputations(pipeline.trainer.reputation.rows()))
    )
    facts = {
        "reputations": {
            key.hex(): value.hex() for key, value in zip(stored.keys, stored.values, strict=True)
        },
        "probe": pipeline.score(payments([PROBE]))[0].scores[0],
    }
    (folder / "facts.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    if (archive := FROZEN / f"{wire.VERSION}.zip").exists():
        raise SystemExit(f"{archive} is frozen. A change of format needs a new version.")
    with tempfile.TemporaryDirectory() as draft:
        freeze(Path(draft))
        shutil.make_archive(str(archive.with_suffix("")), "zip", draft)
