"""`pehra simulate`, to files and against a real broker."""

import json
import threading
import time
from contextlib import closing, contextmanager

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from typer import Typer
from typer.testing import CliRunner

from pehra.cli.simulate import simulate
from pehra.errors import PehraError
from pehra.kafka.provision import create_missing
from pehra.kafka.topics import plan
from pehra.messages.avro_scores import as_json, encode_avro
from pehra.messages.outgoing import ScoreMessage
from pehra.settings import Settings
from pehra_sim import Simulation, SimulatorError, load_scenario
from pehra_sim.clock import DAY_MS, HOUR_MS
from pehra_sim.kafka import load
from pehra_sim.kafka.scores import ScoreReader
from pehra_sim.kafka.sender import Sender
from pehra_sim.kafka.topics import Topics, offset_ranges
from tests.support.wait import wait_until

SMALL = ("--payers", 200, "--days", 1)


def run(*arguments):
    app = Typer()
    app.command()(simulate)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


class Cluster:
    def __init__(self, bootstrap, prefix):
        self.config = {"bootstrap.servers": bootstrap}
        self.options = ("--bootstrap", bootstrap, "--prefix", prefix)
        self.topics = Topics(*(prefix + name for name in Topics()))

    def simulate(self, *arguments):
        return json.loads(run(*self.options, "--json", *arguments))

    def create_topics(self):
        kafka = {"bootstrap": self.options[1], "prefix": self.options[3]}
        planned = [topic for topic in plan(Settings(kafka=kafka)).values() if topic.name in self.topics]
        create_missing(AdminClient(self.config), planned)

    @contextmanager
    def reading(self, topic):
        with closing(Consumer({**self.config, "group.id": "unused", "fetch.wait.max.ms": 10})) as consumer:
            ranges = offset_ranges(consumer, topic)
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in ranges])
            yield consumer, sum(map(len, ranges.values()))

    def records(self, topic):
        with self.reading(topic) as (consumer, held):
            return consumer.consume(held, 20) if held else []

    @contextmanager
    def scorer(self, actions):
        """Answers each payment with one score for each of `actions(payment)`."""
        self.create_topics()
        producer, finished = Producer(self.config), threading.Event()

        def answer(consumer):
            while not finished.is_set():
                for record in consumer.consume(500, 0.01):
                    payment = json.loads(record.value())
                    for action in actions(payment):
                        producer.produce(
                            self.topics.scores, json.dumps({"id": payment["id"], "action": action})
                        )

        with self.reading(self.topics.transactions) as (consumer, _):
            thread = threading.Thread(target=answer, args=[consumer])
            thread.start()
            try:
                yield
            finally:
                finished.set()
                thread.join()


@pytest.fixture
def cluster(broker, prefix):
    return Cluster(broker.bootstrap, prefix)


def test_files_are_written_without_a_broker(tmp_path):
    printed = run(*SMALL, "--out", tmp_path / "new")
    rows = len((tmp_path / "new/payments.csv").read_text().splitlines()) - 1
    assert f"Wrote {rows} synthetic payments" in printed


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--rate", 10, "--out", "x"), "Give one of them"),
        (("--seconds", 10), "Add --rate"),
        (("--rate", 10, "--seconds", 0), "Change --seconds"),
        (("--days", 0), "days: Input should be greater than 0"),
        (("--scenario", "nope"), "There is no scenario nope"),
    ],
)
def test_wrong_options_are_refused_before_any_work(arguments, complaint):
    with pytest.raises(PehraError, match=complaint):
        run(*arguments)


def test_a_second_run_goes_on_from_the_first_with_new_ids(cluster):
    began_ms = time.time() * 1000
    runs = [cluster.simulate("--payers", 1500, "--days", 1) for _ in range(2)]
    records = cluster.records(cluster.topics.transactions)
    payments = [json.loads(record.value()) for record in records]
    assert [facts["start"] for facts in runs] == ["2024-01-01", "2024-01-02"]
    assert len({payment["id"] for payment in payments}) == len(payments) == sum(r["payments"] for r in runs)
    assert len(cluster.records(cluster.topics.labels)) == sum(facts["labels"] for facts in runs) > 0
    assert all(record.timestamp()[1] >= began_ms - 1 for record in records)
    for partition in range(4):
        times = [p["time"] for p, r in zip(payments, records, strict=True) if r.partition() == partition]
        assert times == sorted(times) != []


def test_an_empty_topic_that_may_be_productions_is_refused_unless_called_a_trial(cluster):
    admin, topic = AdminClient(cluster.config), cluster.topics.transactions
    admin.create_topics([NewTopic(topic, 2)])[topic].result()
    wait_until(lambda: topic in admin.list_topics(timeout=10).topics, "the topic")
    with pytest.raises(PehraError, match=f"Pehra did not create {topic}.* --trial"):
        cluster.simulate(*SMALL)
    assert cluster.topics.labels not in admin.list_topics(timeout=10).topics
    assert cluster.simulate(*SMALL, "--trial")["payments"] == len(cluster.records(topic))


@pytest.mark.parametrize("role", ["transactions", "labels"])
@pytest.mark.parametrize("foreign_first", [True, False])
def test_topics_with_other_traffic_are_refused_and_left_alone(cluster, role, foreign_first):
    cluster.create_topics()
    topic = getattr(cluster.topics, role)
    producer = Producer({**cluster.config, "transactional.id": topic})
    producer.init_transactions(30)
    producer.begin_transaction()
    marks = [None] + [{"pehra-sim": "1"}] * 100
    for headers in marks if foreign_first else reversed(marks):
        producer.produce(topic, b"{}", partition=3, headers=headers)
    producer.commit_transaction(30)
    with pytest.raises(PehraError, match=f"{topic} holds traffic .* --prefix"):
        cluster.simulate(*SMALL)
    other = cluster.topics.labels if role == "transactions" else cluster.topics.transactions
    assert cluster.records(other) == []


def test_blocks_read_from_scores_move_the_ring(cluster, tmp_path):
    scenario = tmp_path / "jumpy.toml"
    scenario.write_text(
        'fraud_rate = 0.1\n[[attacks]]\nname = "ring"\ntactics = ["night-probes"]\nstays_days = 0.5'
    )
    with cluster.scorer(lambda _: ["block"]):
        facts = cluster.simulate(*SMALL, "--scenario", scenario)
    assert [move["cause"] for move in facts["moves"]] == ["blocked"]


def test_a_load_test_counts_missing_and_doubled_scores(cluster, monkeypatch):
    monkeypatch.setattr(load, "_PATIENCE_S", 2)
    copies = {"07": 0, "08": 2, "09": 2}
    with cluster.scorer(lambda payment: ["allow"] * copies.get(payment["id"][-2:], 1)):
        report = cluster.simulate("--rate", 500, "--seconds", 2)
    assert [report[count] for count in ("sent", "scored", "missing", "doubled")] == [1000, 990, 10, 20]
    assert report["achieved_rate"] <= 500
    assert 0 < report["latency_ms"]["p50"] <= report["latency_ms"]["max"]


def test_a_stalled_scorer_shows_as_latency_and_does_not_hold_up_sending(cluster):
    def stall_until_all_is_sent(payment):
        if payment["id"].endswith("000"):
            wait_until(lambda: len(cluster.records(cluster.topics.transactions)) == 200, "every payment")
        return ["allow"]

    with cluster.scorer(stall_until_all_is_sent):
        report = cluster.simulate("--rate", 200, "--seconds", 1)
    assert report["missing"] == 0
    assert report["latency_ms"]["max"] >= 990


def test_a_load_test_owns_up_to_a_rate_beyond_it_and_to_no_scorer(cluster, monkeypatch):
    monkeypatch.setattr(load, "_PATIENCE_S", 0.1)
    printed = run(*cluster.options, "--rate", 50_000_000, "--seconds", 0.001)
    assert "50,000 missing" in printed
    assert "Start `pehra score`" in printed
    assert "could not keep the rate" in printed


def test_the_loop_closes_on_the_embedded_cluster():
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (node,) = host.list_topics(timeout=10).brokers.values()
    config = {"bootstrap.servers": f"{node.host}:{node.port}"}
    scenario = load_scenario("ring").changed(payers=200, reports={"feed": "everything"})
    simulation, sender = Simulation(scenario), Sender(config, Topics())
    with closing(ScoreReader(config, "scores", simulation, as_json)) as reader:
        tick = simulation.advance(8 * HOUR_MS)
        sender.send(tick)
        blocked, late = tick.payments.filter(fraud=False)["id"][-2:]
        for value in ("not JSON", "[]", '{"id": "T1", "action": "block"}'):
            host.produce("scores", value, partition=0)
        in_avro = encode_avro(1, ScoreMessage(blocked, "2024-01-01T00:00:00Z", 0.9, "block", [], 1))
        host.produce("scores", in_avro, partition=0)
        host.produce("scores", json.dumps({"id": late, "action": "block", "late": True}), partition=0)
        scores = []
        wait_until(lambda: scores.extend(reader.read()) or len(scores) == 2, "both scores")
    assert {blocked, late} & set(simulation.advance(DAY_MS).labels["id"]) == {late}
    with pytest.raises(SimulatorError, match="An earlier run"):
        Sender(config, Topics()).send(tick)


@pytest.mark.parametrize("setting", ['columns = { id = "txn" }', 'amount_unit = "paise"'])
def test_settings_that_would_misread_its_messages_are_refused(tmp_path, setting):
    (tmp_path / "pehra.toml").write_text(f"[input]\n{setting}")
    with pytest.raises(PehraError, match="would misread"):
        run("--config", tmp_path / "pehra.toml", *SMALL)
