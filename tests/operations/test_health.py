"""The health endpoints and the log's format."""

import json
import subprocess
import sys
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from pehra.decisions.rules import Rules
from pehra.errors import PehraError
from pehra.model.basis import Basis
from pehra.monitor.catalogue import COUNTERS
from pehra.monitor.http import serving
from pehra.monitor.monitor import Monitor
from pehra.settings import Settings
from pehra.settings.metrics import Metrics
from pehra.settings.rules import Rule
from pehra.stages.serving_state import ServingState


def get(url, path):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


@pytest.mark.parametrize(
    ("restored", "silent_s", "healthz", "readyz"),
    [(False, 0, 200, 503), (True, 0, 200, 200), (True, 60, 200, 503), (True, 600, 503, 503)],
)
def test_health_and_the_ready_gauge_follow_the_last_turn(restored, silent_s, healthz, readyz):
    monitor = Monitor(Settings())
    with serving(monitor, Metrics(port=0), 0) as url:
        assert (get(url, "/healthz")[0], get(url, "/readyz")[0]) == (200, 503)  # still starting
        monitor.beat("score", restored)
        monitor.beats["score"] = time.monotonic() - silent_s, restored
        assert (get(url, "/healthz")[0], get(url, "/readyz")[0]) == (healthz, readyz)
        assert [get(url, path)[0] for path in ("/readyz?verbose", "/ready")] == [readyz, 404]
        assert f'pehra_ready{{service="score"}} {float(readyz == 200)}' in get(url, "/metrics")[1]


def test_counters_start_at_zero_and_the_build_is_named():
    monitor, serving = Monitor(Settings()), ServingState(Basis(Settings().signals))
    for name in ("edited away", "in force"):
        serving.rules = Rules([Rule(name=name, when="TRUE", action="review")])
        monitor.serving(serving, False)
    metrics = monitor.metrics
    assert [metrics.value("rule_hits_total", rule=name) for name in ("edited away", "in force")] == [None, 0]
    for name, (label, _) in COUNTERS.items():
        [family] = [family for family in metrics.registry.collect() if family.name == f"pehra_{name}"]
        assert {sample.value for sample in family.samples} == {0}, f"give {name} its {label} in LABEL_VALUES"
    printed = subprocess.check_output([sys.executable, "-m", "pehra", "--version"], text=True)
    assert metrics.value("build_info", version=printed.split()[1]) == 1


def test_a_taken_port_is_an_error_only_if_it_was_asked_for():
    monitor = Monitor(Settings())
    with serving(monitor, Metrics(port=0), 0) as first:
        taken = urlsplit(first).port
        with serving(monitor, Metrics(), taken) as second:
            assert second != first
        with pytest.raises(PehraError, match="--metrics-port"), serving(monitor, Metrics(port=taken), 0):
            pass


def test_off_a_terminal_each_log_line_is_one_json_object():
    program = (
        "import logging, warnings; from pehra.monitor.logs import start_logging; start_logging();"
        "logging.error('%s', 'two\\nlines \"and\" \\ud800'); warnings.warn('from a library')"
    )
    logged = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    error, warning = map(json.loads, logged.splitlines())
    assert (error["level"], error["message"]) == ("error", 'two\nlines "and" ?')
    assert "from a library" in warning["message"]
