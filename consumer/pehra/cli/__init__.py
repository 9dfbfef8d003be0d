"""The `pehra` command. Each command imports what it needs when it runs, so that all start quickly."""

import gc
import sys
from importlib.metadata import version
from typing import Annotated

from confluent_kafka import KafkaException
from typer import Exit, Option, Typer

from pehra.cli.alerts import alerts
from pehra.cli.blocking import blocking
from pehra.cli.compare import compare
from pehra.cli.dead_letters import dead_letters
from pehra.cli.demo import demo
from pehra.cli.doctor import doctor
from pehra.cli.erase import erase
from pehra.cli.explain import explain
from pehra.cli.labels import labels
from pehra.cli.learn import learn
from pehra.cli.model import model
from pehra.cli.replay import replay
from pehra.cli.resize import resize
from pehra.cli.score import score
from pehra.cli.serve import serve
from pehra.cli.simulate import simulate
from pehra.cli.topics import topics
from pehra.errors import PehraError

app = Typer(
    help="Fraud scores for UPI payments, from a model that learns from every label.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(score)
app.command()(learn)
app.command()(serve)
app.command()(explain)
app.command()(alerts)
app.command()(erase)
app.command()(simulate)
app.command()(replay)
app.command()(compare)
app.command()(topics)
app.command()(doctor)
app.command()(resize)
for name, group in {
    "model": model,
    "labels": labels,
    "blocking": blocking,
    "dead-letters": dead_letters,
}.items():
    app.add_typer(group, name=name, no_args_is_help=True)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pehra {version('pehra')}")
        raise Exit


@app.callback()
def _options(
    _: Annotated[bool, Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    gc.set_threshold(100_000)  # imports and batches make many objects, and hardly any cycles
    try:
        app(prog_name="pehra")
    except PehraError as error:
        sys.exit(f"pehra: {error}")
    except KafkaException as error:
        sys.exit(f"pehra: Kafka failed: {error.args[0].str()}. Check the cluster, and try again.")
    finally:
        gc.freeze()  # or Python would search them all for garbage as it exits, for a quarter of a second
