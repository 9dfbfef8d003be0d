from types import SimpleNamespace

import pytest

from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.units import HOUR_MS
from pehra_sim import Simulation, load_scenario
from tests.support.deployment import Deployment
from tests.support.history import play


@pytest.fixture
def deployment(broker, prefix, tmp_path):
    with Deployment(broker.bootstrap, prefix, tmp_path, kafka__session_timeout="6s") as deployment:
        yield deployment


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    """Five days replayed and saved, the last two after the ring moved; and the day that follows."""
    scenario = load_scenario("ring").changed(days=6, payers=4000, fraud_rate=0.008, move_days=[3])
    ticks = list(Simulation(scenario, seed=0).ticks(HOUR_MS))
    pipeline, file = Pipeline(Settings()), tmp_path_factory.mktemp("history") / "history.pehra"
    play(pipeline, ticks[:-24])
    pipeline.save(file)
    unbroken = play(pipeline, ticks[-24:-23])
    threshold = pipeline.scorer.status()["review_threshold"]
    unbroken |= play(pipeline, ticks[-23:])
    return SimpleNamespace(
        file=file, last_day=ticks[-48:-24], next_day=ticks[-24:], unbroken=unbroken, first_threshold=threshold
    )
