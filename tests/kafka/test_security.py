"""Pehra over SASL_SSL on a broker that denies by default, with only what `pehra topics` prints."""

import json
import os
import subprocess
import time
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from pehra.stages.fold import Stream
from pehra.units import DAY_MS
from tests.support.audit import audit
from tests.support.trial import Trial
from tests.support.wait import wait_until

PASSWORD, SECRET = "planted-password", "planted-hash-key"
PLANTED = {"payer": "planted.payer@bank", "payee": "planted.payee@bank", "device": "planted-device"}
SECURED = {
    "listener.security.protocol.map": "CLIENT:SASL_SSL,ADMIN:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "listener.name.client.sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
    "listener.name.client.oauthbearer.sasl.jaas.config": (
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker";'
    ),
    "listener.name.client.oauthbearer.connections.max.reauth.ms": 60_000,  # so that tokens expire
    "listener.name.client.plain.sasl.jaas.config": (
        f'org.apache.kafka.common.security.plain.PlainLoginModule required user_pehra="{PASSWORD}";'
    ),
    "ssl.keystore.type": "PEM",
    "ssl.keystore.location": "{folder}/broker.pem",
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",  # whoever uses the plain listeners: the broker, and these tests
    "auto.create.topics.enable": "false",
    "transactional.id.expiration.ms": 4000,
    "transaction.remove.expired.transaction.cleanup.interval.ms": 500,
}
SIGNER = """
import base64, json, time

class MSKAuthTokenProvider:
    def generate_auth_token(region):
        assert region == "ap-south-1", "no credentials"
        expiry_s = time.time() + 4
        parts = [{"alg": "none"}, {"sub": "pehra", "exp": expiry_s}]
        encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().strip("=") for part in parts]
        return ".".join([*encoded, ""]), expiry_s * 1000
"""
"""Stands in for AWS's signer, so that nothing looks for credentials. Its tokens suit Kafka's validator."""
OPERATIONS = {"Read": "READ", "Write": "WRITE", "DescribeConfigs": "DESCRIBE_CONFIGS"}


@pytest.fixture(scope="module")
def secured(new_broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -days 2 -subj /CN=broker"
    command = [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    pem = (folder / "key.pem").read_bytes() + (folder / "ca.pem").read_bytes()
    with new_broker(SECURED, files={"broker.pem": pem}) as broker:
        client = {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "PLAIN",
            "sasl_username": "pehra",
            "sasl_password": PASSWORD,
            "ssl_ca_location": folder / "ca.pem",
        }
        settings = {f"kafka__client__{name}": value for name, value in client.items()}
        yield SimpleNamespace(
            admin=AdminClient({"bootstrap.servers": broker.admin_bootstrap}),
            admin_bootstrap=broker.admin_bootstrap,
            settings=settings | {"kafka__bootstrap": broker.bootstrap, "secret": SECRET},
        )


@pytest.fixture
def trial(secured, prefix, tmp_path):
    with Trial(secured.admin_bootstrap, prefix, tmp_path, **secured.settings) as deployment:
        yield deployment


def provision(admin, trial, but=None):
    """Create the printed topics and ACLs, but for one (name, operation)."""
    printed = json.loads(trial.run("topics", "--json").stdout)
    topics = [NewTopic(t["name"], t["partitions"], config=t["config"]) for t in printed["topics"]]
    acls = [
        AclBinding(
            ResourceType[acl["resource"].upper().replace("-", "_")], name,
            ResourcePatternType[acl["pattern"].upper()], acl["principal"], "*",
            AclOperation[OPERATIONS[operation]], AclPermissionType.ALLOW,
        )
        for acl in printed["acls"]
        for name in acl["names"]
        for operation in acl["operations"]
        if but not in [(name.removeprefix(trial.prefix), which) for which in (operation, "All")]
    ]  # fmt: skip
    for done in (*admin.create_topics(topics).values(), *admin.create_acls(acls).values()):
        done.result()
    every = AclBindingFilter(
        ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
    )
    wait_until(lambda: set(acls) <= set(admin.describe_acls(every).result()), "the ACLs to apply")


def test_the_printed_rights_suffice_and_no_address_or_secret_is_stored_or_shown(secured, trial):
    provision(secured.admin, trial)
    processes = [trial.start("score"), trial.start("learn")]
    trial.play(2 * DAY_MS)
    planted = {"id": "P1", "time": "2024-01-02T23:00:00+05:30", "amount": 5, **PLANTED}
    trial.pay([json.dumps(planted).encode()], [PLANTED["payer"]])
    trial.verdicts["P1"] = True
    trial.send("labels", [{"id": "P1", "fraud": True}, {"id": "P1", "fraud": PLANTED["payer"]}])
    trial.send("transactions", [planted | {"amount": PLANTED["payee"]}, PLANTED["payer"].encode()])
    for process in processes:
        process.ready()
    trial.close_books()
    assert audit(trial) == {}

    shown = [process.get("/metrics")[1] + process.log() for process in processes]
    for command in (["model", "list"], ["model", "pause"], ["topics"]):
        done = trial.run(*command)
        assert done.returncode == 0, done.stderr
        shown.append(done.stdout + done.stderr)
    found = {f"output {number}": text.encode() for number, text in enumerate(shown)}
    for process in processes:
        process.stop()  # the learner then writes a snapshot, whose newest payments are not compressed
    cache = [path for path in trial.settings["state_dir"].rglob("*") if path.is_file()]
    found |= {str(path): path.read_bytes() for path in cache}
    for stream in trial.cluster.topics.keys() - {Stream.SECRET}:
        records = trial.records(trial.cluster.name(stream).removeprefix(trial.prefix))
        found[str(stream)] = b"".join((r.key() or b"") + (r.value() or b"") for r in records)
    leaks = {place for place, data in found.items() if b"planted" in data.lower()}
    assert leaks == {"transactions", "labels", "dead_letters"}  # the user's own bytes
    assert any(path.name == "snapshot" for path in cache)
    assert all(process.url.startswith("http://127.0.0.1:") for process in processes)


@pytest.mark.parametrize(
    ("missing", "named"),
    [
        (("scores", "All"), "scores is missing, or Pehra lacks the right"),
        (("pehra.ledger", "DescribeConfigs"), "DescribeConfigs on topic"),
        (("pehra.ledger", "Write"), "Write to each of"),
        (("pehra.payments", "Read"), "Read topic"),
        (("pehra.score", "Read"), "Read its consumer group"),
        (("pehra.score.", "Write"), "Write with its transactional id"),
    ],
)
def test_a_missing_right_is_named(secured, trial, missing, named):
    provision(secured.admin, trial, but=missing)
    trial.play(DAY_MS)
    done = trial.run("score")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert named in done.stderr.splitlines()[-1]


def test_an_idle_scorer_outlives_its_iam_token_and_its_transactional_id(secured, trial, monkeypatch):
    (trial.folder / "aws_msk_iam_sasl_signer.py").write_text(SIGNER)
    monkeypatch.setenv("PYTHONPATH", str(trial.folder), prepend=os.pathsep)
    for name in ("sasl_mechanism", "sasl_username", "sasl_password", "security_protocol"):
        del trial.settings[f"kafka__client__{name}"]
    del trial.settings["secret"]  # so the printed rights must cover a generated key too
    provision(secured.admin, trial)
    assert "AWS credentials" in trial.run("score", kafka__msk_iam_region="nowhere").stderr
    scorer = trial.start("score", kafka__msk_iam_region="ap-south-1").ready()
    time.sleep(7)  # both expire with time alone
    trial.play(DAY_MS)
    trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
    assert audit(trial, learning=False) == {}
    assert "producer id" in scorer.log()


def test_the_doctor_names_a_missing_right_and_finds_none_in_what_is_printed(secured, trial):
    provision(secured.admin, trial, but=("pehra.ledger", "Write"))
    done = trial.run("doctor", "--json")
    [failure] = [finding["text"] for finding in json.loads(done.stdout) if finding["verdict"] == "fail"]
    assert done.returncode == 1
    assert failure.startswith(f"Pehra lacks the right to Write topic {trial.prefix}pehra.ledger. ")


def test_a_wrong_password_gets_one_line_that_does_not_hold_it(trial):
    done = trial.run("score", kafka__client__sasl_password="planted-typo")
    [line] = done.stderr.splitlines()
    assert "Authentication failed" in line and "planted" not in line
