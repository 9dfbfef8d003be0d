"""The key that is generated when no `secret` is set, and how it travels with a model."""

import json
import stat

from pehra.kafka.cluster import Cluster
from pehra.messages.hashing import Hasher
from pehra.model.basis import Basis
from pehra.model.file import ModelFile, read_model, write_model
from pehra.service import keys, manifest
from pehra.service.manifest import with_secret
from pehra.settings import Settings
from pehra.stages.fold import Stream
from pehra.stages.train import Train
from tests.support.deployment import Deployment

PAYMENT = {
    "id": "T1",
    "time": "2026-10-20T09:00:00Z",
    "payer": "9876543210@bank",
    "payee": "s@bank",
    "amount": 5,
}


def cluster_of(deployment):
    return Cluster(Settings(kafka={"bootstrap": deployment.bootstrap, "prefix": deployment.prefix}))


def test_with_no_secret_a_phone_number_cannot_be_tested_without_the_key_topic(deployment):
    for scorer in [deployment.start("score"), deployment.start("score")]:  # each offers a key
        scorer.ready()
    deployment.send("transactions", [PAYMENT])
    scorer.wait_for(deployment.scores, "the score")
    cluster = cluster_of(deployment)
    key = with_secret(cluster).secret.get_secret_value()
    stored = b"".join(
        record.value() or b""
        for stream in (Stream.PAYMENTS, Stream.LEDGER, Stream.CHECKPOINTS)
        for record in deployment.records(cluster.name(stream).removeprefix(deployment.prefix))
    )
    found = [Hasher(guess).address(PAYMENT["payer"]).to_bytes(8, "little") in stored for guess in (None, key)]
    assert found == [False, True]
    assert key.encode() not in stored and key not in scorer.log()
    assert not cluster.name(Stream.SECRET).startswith(f"{deployment.prefix}pehra.")


def test_a_key_travels_beside_a_model_and_another_key_costs_only_the_reputations(deployment, tmp_path):
    rows = [
        PAYMENT | {"id": f"T{n}", "time": f"2026-10-{n:02}T09:00:00Z", "fraud": n == 2} for n in range(1, 21)
    ]
    (history := tmp_path / "history.jsonl").write_text("\n".join(map(json.dumps, rows)))
    first, second = tmp_path / "first.pehra", tmp_path / "second.pehra"

    def run(*command, on=deployment):
        done = on.run(*command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for model in (first, second):
        run("replay", history, "--save-model", model)
    assert stat.S_IMODE((tmp_path / "first.pehra.key").stat().st_mode) == 0o600
    assert "payer profiles and the review threshold" in run("model", "import", first)
    assert manifest.read(cluster_of(deployment)).fixed["secret"] == read_model(first).fingerprint != "unkeyed"
    assert "keeps its own reputations" in run("model", "import", second)

    run("model", "export", second)
    assert (
        read_model(second).snapshot.reputations.tobytes() == read_model(first).snapshot.reputations.tobytes()
    )
    assert (tmp_path / "second.pehra.key").read_text() == (tmp_path / "first.pehra.key").read_text()
    (tmp_path / "second.pehra.key").unlink()
    elsewhere = Deployment(deployment.bootstrap, f"{deployment.prefix}b.", tmp_path)
    assert "copy its key to" in elsewhere.run("model", "import", second).stderr


def test_a_deployment_with_no_model_yet_lends_its_key_and_its_settings_to_a_warm_start(deployment, tmp_path):
    kafka = {"bootstrap": deployment.bootstrap, "prefix": deployment.prefix, "partitions": 1}
    (cluster := Cluster(Settings(kafka=kafka, timezone="UTC"))).prepare()
    manifest.agree(cluster)
    file = tmp_path / "history.pehra"
    assert "Only the key was written" in deployment.run("model", "export", file).stderr
    replayed_with = keys.read_beside(file, cluster.settings)
    write_model(
        file, ModelFile.of(replayed_with, Train(replayed_with, Basis(replayed_with.signals)).snapshot())
    )
    assert "The model and its 0 reputations are in place" in deployment.run("model", "import", file).stdout
