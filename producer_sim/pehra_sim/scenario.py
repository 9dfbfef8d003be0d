"""What to simulate: the settings of a scenario, and the TOML files that hold them."""

import tomllib
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from pehra_sim.errors import SimulatorError

SCENARIOS = {file.stem: file for file in sorted(Path(__file__).with_name("scenarios").glob("*.toml"))}
_TACTICS, _LOOK_ALIKES = (
    tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    for name in ("tactics.toml", "look_alikes.toml")
)

MOST_DAYS = 3650

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, le=1000)]
Day = Annotated[float, Field(ge=0, le=MOST_DAYS)]
Life = Annotated[float, Field(ge=0.01, le=365)]
Hour = Annotated[int, Field(ge=0, le=24)]
Channel = Literal["qr", "intent", "collect", "contact"]


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class _Payments(_Settings):
    median_rupees: float = Field(ge=1, le=100_000)
    spread: float = Field(0.6, ge=0, le=3)
    kind: Literal["p2p", "p2m"] = "p2p"
    channels: tuple[Channel, ...] = Field(("intent", "contact"), min_length=1)


class Tactic(_Payments):
    """One way to take money."""

    description: str
    hours: tuple[Hour, Hour]
    """From and until, in IST. It may pass midnight; equal hours mean all day."""
    payments_per_victim: float = Field(2, ge=1, le=50)
    gap_minutes: Positive = 6
    new_device: Share = 0.05
    victims_per_mule: Positive = 3
    mule_days: Life = 2
    aged: Share = 0.3
    """The share of personal mules that are rented from payers."""
    passes_on: bool = False
    """Whether a mule sends on what it gets, minutes later."""


class LookAlike(_Payments):
    """An honest reason for many strangers to pay one account."""

    share: float = Field(gt=0, le=0.1)
    """Of the good payments."""
    payments_per_payee: Positive
    payee_days: Life
    aged: Share = 0
    """The share of personal payees that are payers too."""


def _named_in(built_in: Mapping[str, object], what: str) -> BeforeValidator:
    """Lets a name stand for a table."""

    def look_up(given: object) -> object:
        if isinstance(given, str) and given not in built_in:
            raise ValueError(f"{given!r} is not a {what}; write a table or choose from {', '.join(built_in)}")
        return built_in[given] if isinstance(given, str) else given

    return BeforeValidator(look_up)


class Attack(_Settings):
    """A gang, which goes through its tactics in turn."""

    name: str
    tactics: tuple[Annotated[Tactic, _named_in(_TACTICS, "tactic")], ...] = Field(min_length=1)
    weight: Positive = 1
    from_day: Day = 0
    flees_at: float = Field(0.3, gt=0, le=1)
    """It moves once this share of its recent payments has been stopped."""
    stays_days: Day = 5
    """The least time that it takes to prepare such a move."""


class Source(_Settings):
    """Somewhere that fraud reports come from."""

    name: str
    weight: Positive = 1
    delay_factor: Positive = 1
    """Its median delay, as a multiple of `Reports.delay_hours`."""
    wrong: float = Field(0, ge=0, le=0.9)
    """The share of its reports that accuse a good payment."""


class Reports(_Settings):
    feed: Literal["fraud_only", "everything", "good_late"] = "fraud_only"
    share: Share = 0.85
    """The share of fraud that is ever reported."""
    delay_hours: Positive = 8
    good_late_days: float = Field(7, gt=0, le=45)
    weekday_batch: bool = False
    sources: tuple[Source, ...] = Field(
        (
            Source(name="user_report", weight=75, delay_factor=1, wrong=0.01),
            Source(name="rules", weight=15, delay_factor=0.2, wrong=0.1),
            Source(name="chargeback", weight=10, delay_factor=12, wrong=0.15),
        ),
        min_length=1,
        max_length=100,
    )


class Festival(_Settings):
    """A spike in good spending."""

    day: Day
    days: Positive = 3
    payments_factor: float = Field(1.6, gt=0, le=10)
    amount_factor: float = Field(2, gt=0, le=10)


class Scenario(_Settings):
    start: date = Field(date(2024, 1, 1), ge=date(2000, 1, 1), le=date(2099, 1, 1))
    days: float = Field(28, gt=0, le=MOST_DAYS)
    payers: int = Field(8000, ge=100, le=10_000_000)
    payments_per_payer_day: float = Field(2.4, ge=0.1, le=20)
    fraud_rate: float = Field(0.004, ge=0, le=0.2)
    move_days: tuple[Day, ...] = ()
    attacks: tuple[Attack, ...] = Field(min_length=1, max_length=100)
    look_alikes: tuple[Annotated[LookAlike, _named_in(_LOOK_ALIKES, "look-alike")], ...] = Field(
        tuple(LookAlike(**table) for table in _LOOK_ALIKES.values()), max_length=10
    )
    reports: Reports = Reports()
    festival: Festival | None = None

    @property
    def payments_per_day(self) -> float:
        return self.payers * self.payments_per_payer_day

    def changed(self, **settings: Any) -> Self:
        """A validated copy. A dict given for `reports` changes only the settings that it names.

        >>> load_scenario("ring").changed(days=7, reports={"feed": "everything"}).reports.feed
        'everything'
        """
        if isinstance(reports := settings.get("reports"), Mapping):
            settings["reports"] = {**dict(self.reports), **reports}
        try:
            return self.model_validate({**dict(self), **settings})
        except ValidationError as error:
            raise SimulatorError(f"Wrong scenario setting: {_complaint(error)}") from None


def load_scenario(name_or_path: str | Path) -> Scenario:
    """A built-in scenario by its name, or a TOML file."""
    file = SCENARIOS.get(str(name_or_path).lower(), Path(name_or_path))
    try:
        return Scenario.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        raise SimulatorError(
            f"There is no scenario {name_or_path}. Give a TOML file or one of: {', '.join(SCENARIOS)}."
        ) from None
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise SimulatorError(f"Cannot read the scenario {file} as TOML in UTF-8: {error}") from None
    except ValidationError as error:
        raise SimulatorError(f"Wrong setting in {file}: {_complaint(error)}") from None


def _complaint(error: ValidationError) -> str:
    """The first fault only: pydantic follows a bad list item with a complaint that the list is short."""
    fault = error.errors()[0]
    name = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        if fault["loc"][-1] in Scenario.model_fields:
            return f"{fault['loc'][-1]} is under a table; move it above the first line in [ ]"
        return f"{name} is not a setting; docs/simulator.md lists them"
    return f"{name}: {fault['msg'].removeprefix('Value error, ').replace('valid tuple', 'list in [ ]')}"
