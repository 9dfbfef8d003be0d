"""`pehra simulate`: made-up traffic, to files or to Kafka."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pehra.cli.options import Bootstrap, Config, Prefix, kafka_settings
from pehra.errors import PehraError
from pehra.plurals import counted
from pehra.settings import Settings
from pehra.units import DAY_MS

if TYPE_CHECKING:
    from pehra_sim import Scenario, Simulation, Tick
    from pehra_sim.kafka.load import LoadReport
    from pehra_sim.output import Totals

_SCENARIOS = "ring, steady, sim-swap, qr-phishing, festival, mules, mixed, or a TOML file."
_LOAD_TEST_S = 60.0
_PAYMENTS_PER_WRITE = 50_000

Summary = tuple[dict[str, Any], list[str]]
"""What happened, for --json and for people."""


def simulate(
    scenario: Annotated[str, Option(help=_SCENARIOS)] = "ring",
    seed: Annotated[int, Option(min=0, help="The same seed gives the same traffic.")] = 0,
    days: Annotated[float | None, Option(help="Days of payments.", show_default="the scenario's")] = None,
    payers: Annotated[int | None, Option(help="How many people pay.", show_default="the scenario's")] = None,
    out: Annotated[Path | None, Option(help="Write payments.csv and labels.csv here, not to Kafka.")] = None,
    rate: Annotated[int | None, Option(min=1, help="Load test: send this many payments a second.")] = None,
    seconds: Annotated[
        float | None, Option(help="How long the load test sends.", show_default="60, or as --days needs")
    ] = None,
    trial: Annotated[
        bool, Option("--trial", help="The empty input topics are not production's, though they look it.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
) -> None:
    """Make synthetic UPI payments and late fraud reports, or load-test a scorer with them."""
    from pehra_sim import SimulatorError, load_scenario
    from pehra_sim.scenario import MOST_DAYS

    _check_load_options(out, rate, seconds)
    settings = kafka_settings(config, bootstrap, prefix)
    if rate and days is None:
        days, seconds = MOST_DAYS, seconds or _LOAD_TEST_S
    given = {name: value for name, value in {"days": days, "payers": payers}.items() if value is not None}
    try:
        chosen = load_scenario(scenario).changed(**given)
        facts, lines = (
            _to_files(chosen, seed, out) if out else _to_kafka(chosen, seed, settings, rate, seconds, trial)
        )
    except SimulatorError as error:
        raise PehraError(str(error)) from None
    print(json.dumps(facts) if as_json else "\n".join(lines))


def _check_load_options(out: Path | None, rate: int | None, seconds: float | None) -> None:
    from pehra_sim.kafka.load import MOST_PAYMENTS

    if out and rate:
        raise PehraError("--rate is a load test on Kafka, and --out writes files. Give one of them.")
    if seconds is not None and not rate:
        raise PehraError("--seconds is the length of a load test. Add --rate, or bound the run with --days.")
    if rate and seconds is not None and not 0 < rate * seconds <= MOST_PAYMENTS:
        raise PehraError(
            f"A load test sends from 1 to {MOST_PAYMENTS:,} payments. Change --seconds or --rate."
        )


def _to_files(scenario: "Scenario", seed: int, folder: Path) -> Summary:
    from pehra_sim import Simulation, write_files

    simulation = Simulation(scenario, seed)
    ticks = simulation.ticks_of(_PAYMENTS_PER_WRITE, longest_ms=DAY_MS)
    totals = write_files(_with_progress(ticks, simulation), folder)
    return _traffic_summary(simulation, totals, f"{folder / 'payments.csv'} and {folder / 'labels.csv'}")


def _to_kafka(
    scenario: "Scenario", seed: int, settings: Settings, rate: int | None, seconds: float | None, trial: bool
) -> Summary:
    from pehra.cli.trial_topics import refuse_unless_trial
    from pehra.kafka.clients import client_config
    from pehra.kafka.cluster import Cluster
    from pehra.kafka.provision import create_missing
    from pehra.messages import avro_scores
    from pehra.messages.fields import REQUIRED
    from pehra.stages.fold import Stream
    from pehra_sim import Simulation
    from pehra_sim.kafka.load import LoadTest
    from pehra_sim.kafka.play import play
    from pehra_sim.kafka.scores import ScoreReader
    from pehra_sim.kafka.sender import Sender
    from pehra_sim.kafka.topics import Topics
    from pehra_sim.output import Totals

    moved = [n for n, at in (settings.input.columns | settings.input.label_columns).items() if at != n]
    if set(moved) & {*REQUIRED, "fraud"} or settings.input.amount_unit != "rupees":
        raise PehraError(
            "The simulator writes Pehra's own fields, in rupees, which your [input] settings would misread. "
            "Run it, and the consumers that it tests, without them."
        )
    cluster = Cluster(settings)
    if not trial:
        refuse_unless_trial(cluster)
    planned = [cluster.topics[Stream(role)] for role in Topics._fields]
    create_missing(cluster.admin, planned)
    topics = Topics(*(topic.name for topic in planned))
    sender = Sender(client_config(settings), topics)
    simulation = Simulation(sender.resumed(scenario), seed)
    with closing(
        ScoreReader(client_config(settings), topics.scores, simulation, avro_scores.as_json)
    ) as reader:
        if rate:
            return _load_summary(LoadTest(simulation, sender, reader, rate).run(seconds), topics.scores)
        totals = reduce(Totals.plus, _with_progress(play(simulation, sender, reader), simulation), Totals())
    return _traffic_summary(simulation, totals, f"the topics {topics.transactions} and {topics.labels}")


def _with_progress(ticks: Iterable["Tick"], simulation: "Simulation") -> Iterator["Tick"]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Simulating", total=simulation.end_ms - simulation.start_ms)
        for tick in ticks:
            progress.update(task, completed=simulation.now_ms - simulation.start_ms)
            yield tick


def _traffic_summary(simulation: "Simulation", totals: "Totals", where: str) -> Summary:
    from pehra_sim.clock import local

    start, days = simulation.scenario.start, simulation.scenario.days
    payments, frauds = counted(totals.payments, "synthetic payment"), counted(totals.frauds, "fraud")
    moves = [move._asdict() for move in simulation.moves]
    causes = {"blocked": "because it was blocked", "schedule": "on its schedule"}
    return {**totals._asdict(), "start": str(start), "days": days, "moves": moves}, [
        f"Wrote {payments} and {counted(totals.labels, 'label')} to {where}.",
        f"They start on {start} and cover {days:g} day{'s' * (days != 1)}, with {frauds}.",
        *(f"{local(m.time_ms):%F %H:%M}  {m.description}, {causes[m.cause]}." for m in simulation.moves),
    ]


def _load_summary(report: "LoadReport", scores_topic: str) -> Summary:
    latency = "  ".join(f"{name} {ms:,.1f}" for name, ms in report.latency_ms.items())
    sent = counted(report.sent, "payment")
    lines = [
        f"Sent     {sent} at {report.achieved_rate:,.0f} a second (asked: {report.rate:,})",
        f"Scores   {report.scored:,} read, {report.missing:,} missing, {report.doubled:,} doubled",
        f"Latency  {latency} ms, from the scheduled send"
        if report.scored
        else f"No score came on {scores_topic}. Start `pehra score` with the same --prefix.",
    ]
    if not report.kept_rate:
        lines.append(
            f"The simulator could not keep the rate: {report.sent_late:,} payments left late, and the "
            "latency includes that delay. Lower --rate, or give it a core of its own."
        )
    return asdict(report), lines
