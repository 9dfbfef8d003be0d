"""Shadows beside a live deployment, and `pehra compare`."""

import copy
import json
from collections import Counter

import pytest

from pehra.features.catalogue import BUILT_IN
from pehra.kafka.cluster import Cluster
from pehra.messages import wire
from pehra.messages.events import FAILED, Labels
from pehra.messages.hashing import hash_ids
from pehra.service import manifest
from pehra.stages.fold import Stream
from pehra.stages.join import Entry
from pehra.units import DAY_MS
from tests.support.trial import Trial

EVERY_STAGE = (Stream.TRANSACTIONS, Stream.PAYMENTS, Stream.LABELS, Stream.LEDGER, Stream.EXAMPLES)
SHADOWS = {
    "same": {},
    "frozen": {
        "learning__freeze": json.dumps([feature.name for feature in BUILT_IN]),
        "rules": json.dumps([{"name": "only_here", "when": "amount > 5000", "action": "review"}]),
    },
}


def view(trial, name):
    """The same trial, looking at a shadow's topics."""
    settings, shadow = trial.cluster.settings, copy.copy(trial)
    kafka = settings.kafka.model_copy(update={"shadow": name})
    shadow.cluster = Cluster(settings.model_copy(update={"kafka": kafka}))
    return shadow


@pytest.mark.timeout(600)
def test_shadows_leave_live_alone_and_compare_tells_the_worse_from_the_same(broker, prefix, tmp_path):
    with Trial(broker.bootstrap, prefix, tmp_path, payers=2000) as trial:
        trial.cluster.prepare()
        key = manifest.agree(trial.cluster).fixed["secret"]
        assert "No shadow named same has run here" in trial.run("compare", "same").stderr
        for service in ("score", "learn"):
            trial.start(service)
            for name, settings in SHADOWS.items():
                trial.start(service, "--shadow", name, **settings)
        for process in trial.processes:
            process.ready()
        same, frozen = (view(trial, name) for name in SHADOWS)
        for _ in range(6):
            trial.play(DAY_MS)
            for stage in EVERY_STAGE:
                for each in (trial, same, frozen):
                    each.settle(stage)

        sent = Counter(json.loads(message)["id"] for message in trial.payments)
        for topic in ("scores", "pehra.shadow.same.scores", "pehra.shadow.frozen.scores"):
            scores = [json.loads(record.value()) for record in trial.records(topic)]
            assert Counter(score["id"] for score in scores) == sent
            assert any("rules" in score for score in scores) == ("frozen" in topic)
        hit = next(score for score in scores if "rules" in score)
        explained = trial.run("explain", hit["id"], "--shadow", "frozen", "--json")
        assert hit.items() <= json.loads(explained.stdout).items()
        assert manifest.read(same.cluster).fixed["secret"] == key

        shown = trial.run("compare", "same")
        assert "too close to call." in shown.stdout, shown.stderr
        found = json.loads(trial.run("compare", "frozen", "--json").stdout)
        assert (found["winner"], found["average_precision"]["high"] < -0.1) == ("live", True)

        trial.send("scores", [b"not a score", {"id": "stopped", "action": "block"}])
        same.settle(Stream.LIVE_SCORES)
        entries = (wire.decode(value, Entry) for value in same.committed(Stream.LEDGER))
        labels = (row for entry in entries if isinstance(entry, Labels) for row in entry.rows)
        assert [row["id"].tolist() for row in labels if row["verdict"] == FAILED] == hash_ids(
            ["stopped"]
        ).tolist()
