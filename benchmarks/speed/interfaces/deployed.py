"""Starts, restores and the operators' commands, on a deployment that holds so many payments.

Its state comes from a replay of three days, so it has a profile for about every seventh payment. A process
is timed from its launch until it is ready, which means that it has restored every partition.
"""

import shutil
import time
from datetime import UTC, datetime
from functools import partial

from benchmarks.speed.commands import PEHRA, simulated, timed
from benchmarks.speed.interfaces.offline import simulation_of
from benchmarks.speed.systems import peak_mib
from benchmarks.speed.topics import Topics
from tests.support.deployment import Deployment

_DAYS = 3
_PAYMENT = {"id": "T1", "payer": "asha@okbank", "payee": "shop@ybl", "amount": 250}
_COMMANDS = {
    "doctor": (),
    "model list": (),
    "model show": (),
    "model export": ("{folder}/exported.model",),
    "model pause": (),
    "model resume": (),
    "model rollback": ("1",),
    "explain": ("T1",),
    "alerts": (),
    "labels add": ("T1", "--fraud"),
    "dead-letters list": (),
    "erase": ("asha@okbank",),
}


def runs(parent, broker, sizes):
    for size in sizes:
        (folder := parent / f"deployment-{size}").mkdir()
        with (
            Topics(*broker) as topics,
            Deployment(topics.bootstrap, topics.prefix, folder, secret="benchmark") as deployment,
        ):
            for interface, run in _steps(deployment, size):
                yield {"interface": interface, "size": size, "unit": "payments held"} | run


def _steps(deployment, size):
    pehra = partial(timed, *PEHRA, environment=deployment.environment())
    folder, model = deployment.folder, deployment.folder / "history.model"
    history = simulated(folder, *simulation_of(size, _DAYS))
    yield (
        "`pehra replay --save-model`",
        pehra("replay", history, "--labels", folder / "labels.csv", "--save-model", model),
    )
    yield "`pehra model import`", pehra("model", "import", model)
    yield from _restores(deployment, history.read_bytes().count(b"\n") - 1)
    yield "`pehra serve`, until ready", _started(deployment, "serve", "--port=0")
    _score_one(deployment)
    for name, arguments in _COMMANDS.items():
        yield f"`pehra {name}`", pehra(*name.split(), *(each.format(folder=folder) for each in arguments))


def _restores(deployment, payments):
    learner = deployment.start("learn").ready()
    learner.wait_for(lambda: learner.metric("cached_payments") >= payments, "the history to be cached")
    learner.stop()
    yield "A learner's restore, from its disk", _started(deployment, "learn")
    deployment.processes[-1].stop()
    shutil.rmtree(deployment.folder / "state")
    yield "A learner's restore, from Kafka alone", _started(deployment, "learn")
    yield "A scorer's restore", _started(deployment, "score")


def _started(deployment, *command):
    began_s = time.monotonic()
    process = deployment.start(*command).ready()
    return {"wall_s": time.monotonic() - began_s, "peak_mib": peak_mib(process)}


def _score_one(deployment):
    deployment.send("transactions", [_PAYMENT | {"time": datetime.now(UTC).isoformat()}])
    deployment.processes[-1].wait_for(lambda: not deployment.run("explain", "T1").returncode, "a score")
