"""`pehra dead-letters`, on letters as ROUTE writes them."""

import json

from typer.testing import CliRunner

from pehra.cli import app
from pehra.kafka.cluster import Cluster
from pehra.kafka.records import dead_letter
from pehra.messages.incoming import Parser
from pehra.service import dead_letters
from pehra.settings import Settings
from tests.support.deployment import Deployment
from tests.support.events import payment


def test_each_letter_is_sent_again_once_when_the_settings_can_read_it(broker, prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(dead_letters, "_PAGE_OFFSETS", 8)
    topics = Deployment(broker.bootstrap, prefix, tmp_path)
    cluster = Cluster(Settings(kafka={"bootstrap": broker.bootstrap, "prefix": prefix, "partitions": 1}))
    cluster.prepare()
    sent = [payment(f"T{n}", amount=None, **{"value" if n % 3 else "sum": 5}) for n in range(12)]
    topics.send("transactions", [*sent, b"not JSON"])
    for record in topics.records("transactions"):
        [rejection] = Parser(cluster.settings).payments([record.value()], [0])[1]
        letter = dead_letter(cluster, record, rejection)
        topics.send("pehra.dead-letters", letter.values, headers=letter.headers[0])

    def run(command, amount="amount"):
        (tmp_path / "pehra.toml").write_text(f'input.columns.amount = "{amount}"')
        where = [f"--bootstrap={broker.bootstrap}", f"--prefix={prefix}", f"--config={tmp_path}/pehra.toml"]
        return (
            CliRunner().invoke(app, ["dead-letters", *command.split(), *where], catch_exceptions=False).stdout
        )

    def listed():
        return [(group["cause"], group["count"]) for group in json.loads(run("list --json"))]

    assert listed() == [("missing_field", 12), ("not_json", 1)]
    assert "amount is missing" in run("list")
    assert json.loads(run("retry --json", "value")) == {"retried": 8, "unreadable": 5}
    assert run("retry", "value") == "Sent 0 again. These settings still cannot read 5, which stay.\n"
    assert json.loads(run("retry --json", "sum")) == {"retried": 4, "unreadable": 1}
    assert listed() == [("not_json", 1)]
    again = [json.loads(record.value())["id"] for record in topics.records("transactions")[13:]]
    assert sorted(again) == sorted(message["id"] for message in sent)
