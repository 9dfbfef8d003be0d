"""What a process refuses at its start, each in one line."""

import socket
import subprocess
import sys
import time

import pytest
from confluent_kafka.admin import NewTopic

from pehra.errors import PehraError
from pehra.kafka.clients import connect
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish
from pehra.service import manifest
from pehra.settings import Settings, load_settings
from pehra.stages.fold import Send, Stream
from pehra.storage.state_dir import StateDir
from tests.support.deployment import Deployment


def cluster_of(broker, prefix, kafka=None, **settings):
    return Cluster(
        Settings(kafka={"bootstrap": broker.bootstrap, "prefix": prefix, **(kafka or {})}, **settings)
    )


@pytest.fixture
def deaf_address():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "Cannot reach Kafka at 127.0.0.1"),
        ({"labels__wait": "soon"}, "labels.wait"),
        ({"labels_wait": "8d"}, "Is it PEHRA_LABELS__WAIT?"),
        ({"kafka__client__acks": 1}, "Wrong setting in kafka.client: Failed to create producer: `acks`"),
        ({"kafka__client__sasl_pasword": "hunter2"}, 'No such configuration property: "sasl.pasword"'),
    ],
)
def test_a_wrong_setting_or_an_unreachable_broker_gets_one_line(deaf_address, tmp_path, settings, said):
    began_s = time.monotonic()
    done = Deployment(deaf_address, "", tmp_path).run("score", **settings)
    [line] = (done.stdout + done.stderr).splitlines()
    assert done.returncode == 1 and said in line and "hunter2" not in line
    assert time.monotonic() - began_s < 45  # librdkafka alone would try for ever


def test_an_error_does_not_quote_a_secret(deaf_address):
    client = {
        "security.protocol": "sasl_plaintext",
        "sasl.mechanism": "OAUTHBEARER",
        "enable.sasl.oauthbearer.unsecure.jwt": True,
        "sasl.oauthbearer.config": "principal=pehra token=hunter2",
    }
    with pytest.raises(PehraError, match=r"beginning at: \*\*\*") as refusal:
        connect(Settings(kafka={"bootstrap": deaf_address, "client": client}))
    assert "hunter2" not in str(refusal.value)


def test_client_settings_need_no_quotes_in_toml(tmp_path):
    (tmp_path / "pehra.toml").write_text(
        '[kafka.client]\nsecurity.protocol = "ssl"\n"ssl.ca.location" = "ca"'
    )
    client = load_settings(tmp_path / "pehra.toml").kafka.client
    assert {name: value.get_secret_value() for name, value in client.items()} == {
        "security.protocol": "ssl",
        "ssl.ca.location": "ca",
    }


def test_an_unsafe_topic_is_refused_with_its_fix(broker, prefix):
    cluster = cluster_of(broker, prefix)
    admin, ledger = connect(cluster.settings), cluster.name(Stream.LEDGER)
    admin.create_topics([NewTopic(ledger, 4, config={"retention.ms": 7 * 86_400_000})])[ledger].result()
    with pytest.raises(PehraError, match=f"--topic {ledger} --add-config retention.ms=4492800000"):
        cluster.prepare()


def test_settings_that_state_depends_on_cannot_change(broker, prefix):
    first = cluster_of(broker, prefix, secret="first-key")
    first.prepare()
    agreed = manifest.agree(first)
    rival = manifest.Manifest.of(Settings())  # from a process that started at the same moment
    publish(first, [Send(Stream.CHECKPOINTS, rival, key=f"manifest/{rival.deployment}")])
    assert manifest.agree(first) == agreed
    changes = {
        "secret": {"secret": "other-key"},
        "timezone": {"timezone": "UTC"},
        "input.amount_unit": {"input": {"amount_unit": "paise"}},
        "kafka.partitions": {"kafka": {"partitions": 2}},
    }
    for name, change in changes.items():
        with pytest.raises(PehraError, match=f"The setting {name} is") as refusal:
            manifest.agree(cluster_of(broker, prefix, **{"secret": "first-key"} | change))
        assert "-key" not in str(refusal.value)
    with pytest.raises(PehraError, match="has 4 partitions"):
        cluster_of(broker, prefix, kafka={"partitions": 8}).prepare()


@pytest.mark.parametrize("mistake", [{"decisions__lists": "nowhere.toml"}, {"state_dir": "/dev/null"}])
def test_a_first_start_that_fails_fixes_no_setting(broker, prefix, tmp_path, mistake):
    assert Deployment(broker.bootstrap, prefix, tmp_path).run("score", **mistake).returncode == 1
    assert manifest.agree(cluster_of(broker, prefix, secret="new")).fixed["secret"] != "unkeyed"


def test_replicas_differ_in_identity_and_a_restart_keeps_it(tmp_path):
    claim = "from pehra.storage.state_dir import Path, StateDir; print(StateDir(Path(), 'learn').identity)"
    ended = subprocess.check_output([sys.executable, "-c", claim], cwd=tmp_path, text=True).strip()
    restarted, replica = StateDir(tmp_path, "learn"), StateDir(tmp_path, "learn")
    assert restarted.identity == ended != replica.identity
    assert not restarted.moved()
