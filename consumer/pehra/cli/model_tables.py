"""How `pehra model` prints."""

import json
from collections.abc import Sequence
from zoneinfo import ZoneInfo

from msgspec import structs

from pehra.cli.tables import local_time, new_table, number, print_table
from pehra.messages.currencies import in_currency
from pehra.messages.internal import Suspects
from pehra.model.basis import Basis
from pehra.model.file import ModelFile
from pehra.model.learner import WARM_AFTER
from pehra.model.lessons import Lesson, lessons
from pehra.plurals import counted
from pehra.service.stored import NO_MODEL
from pehra.settings import Settings
from pehra.stages.commands import Adopt, Command, Pause
from pehra.stages.train import TrainCheckpoint
from pehra.units import HOUR_MS

_MOST_RISKY, _MOST_SAFE = 12, 5
_WORTH_SAYING = 1.1  # a factor on the odds


def print_history(state: TrainCheckpoint, queued: Sequence[Command], settings: Settings) -> None:
    if state.version:
        _print_versions(state, settings)
    else:
        print(NO_MODEL)
    if queued:
        print(f"Queued for the learner: {', then '.join(map(_named, queued))}.")


def _print_versions(state: TrainCheckpoint, settings: Settings) -> None:
    table = new_table(number("Version"), "Kept at", "Learnt up to", number("Frauds"), "Origin")
    for kept in state.history.versions:
        times = local_time(kept.written_ms, settings), local_time(kept.payment_hour * HOUR_MS, settings)
        table.add_row(str(kept.number), *times, f"{kept.frauds:,}", kept.origin)
    print_table(table)
    learning = "paused" if state.paused else "on"
    print(
        f"The current version is {state.version}. Learning is {learning}. Times are in {settings.timezone}."
    )


def history_as_json(state: TrainCheckpoint, queued: Sequence[Command]) -> str:
    kept, names = list(map(structs.asdict, state.history.versions)), list(map(_named, queued))
    return json.dumps({"current": state.version, "paused": state.paused, "queued": names, "versions": kept})


def _named(command: Command) -> str:
    match command:
        case Pause():
            return "pause" if command.on else "resume"
        case Suspects():
            return "release of held labels" if command.release else "discard of held labels"
        case Adopt():
            return command.origin


def print_model(model: ModelFile, settings: Settings) -> None:
    state = model.snapshot.learner
    tally = state.tally
    settings = settings.model_copy(update={"timezone": ZoneInfo(model.timezone)})
    profiles = f" and {counted(model.warm_start.payers, 'payer profile')}" if model.warm_start else ""
    until = f", up to {local_time(tally.hour * HOUR_MS, settings)}" if tally.hour else ""
    frauds, goods = counted(round(tally.frauds), "fraud"), counted(round(tally.goods), "good payment")
    print(f"Learnt from {frauds} and about {goods}{until}. Times are in {model.timezone}.")
    print(f"It holds {counted(len(model.snapshot.reputations), 'reputation')}{profiles}.")
    if tally.drift_ms:
        print(f"Missed fraud was last found to rise on {local_time(tally.drift_ms, settings)}.")
    if min(tally.frauds, tally.goods) < WARM_AFTER:
        print(f"It is still warming up: it flags nothing until it has learnt {WARM_AFTER} of each.")
    currency = model.currency or settings.input.reporting_currency
    found = [
        lesson._replace(words=in_currency(lesson.words, currency))
        for lesson in lessons(Basis(settings.signals, settings.aggregates), state)
    ]
    _print_lessons("Fraud is likelier when", [x for x in found if x.odds > _WORTH_SAYING][:_MOST_RISKY])
    _print_lessons("Fraud is rarer when", [x for x in found[::-1] if x.odds < 1 / _WORTH_SAYING][:_MOST_SAFE])
    if any(max(x.odds, 1 / x.odds) > _WORTH_SAYING for x in found):
        print("Odds are against a typical payment, all else the same. Values are approximate.")
    print_unused(model, settings)


def print_unused(model: ModelFile, settings: Settings) -> None:
    unused = (
        model.snapshot.learner.layout.items() - Basis(settings.signals, settings.aggregates).layout.items()
    )
    if names := sorted({name.partition("/")[0] for name, _ in unused}):
        print(
            f"These settings leave out the model's weights for {', '.join(names)}. "
            "Give --config with the [signals] and [[aggregates]] that it was made with."
        )


def _print_lessons(heading: str, chosen: Sequence[Lesson]) -> None:
    table = new_table(heading, number("Odds"), number("Payments"))
    for words, odds, share in chosen:
        table.add_row(words, f"×{odds:,.1f}" if odds > 1 else f"÷{1 / odds:,.1f}", f"{share:.2%}")
    if chosen:
        print_table(table)
