"""The compose files, dashboards and alert rules, as far as they can be checked without running Pehra."""

import re
import runpy
import subprocess
from pathlib import Path

import pytest
import yaml

from pehra.monitor import catalogue
from pehra.settings import Settings, load_settings
from tests.support.stack import CONFIG, ROOT, compose_services, need, panels

ALERT_CASES = Path(__file__).with_name("alerts_test.yml")
GROUPS = yaml.safe_load((CONFIG / "prometheus" / "alerts.yml").read_text())["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"]]
GAUGES = catalogue.PARTITION_GAUGES | catalogue.TRAINER_GAUGES | catalogue.PROCESS_GAUGES
METRICS = {f"pehra_{name}_total" for name in catalogue.COUNTERS} | {
    f"pehra_{name}" for name in GAUGES | catalogue.HISTOGRAMS
}


def test_the_trial_stack_is_pinned_checked_and_on_loopback():
    services = compose_services(COMPOSE_PROFILES="api")
    assert set(services) == {"kafka", "scorer", "learner", "api", "simulator", "prometheus", "grafana"}
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert "healthcheck" in service or name == "simulator"
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    assert services["grafana"]["environment"]["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"


def test_prometheus_and_health_checks_ask_where_replicas_listen():
    services = compose_services(COMPOSE_PROFILES="api")
    jobs = yaml.safe_load((CONFIG / "prometheus" / "prometheus.yml").read_text())["scrape_configs"]
    ports = {lookup["names"][0]: lookup["port"] for job in jobs for lookup in job["dns_sd_configs"]}
    assert set(ports) == {"scorer", "learner", "api"}
    for name, port in ports.items():
        assert services[name]["command"][-2:] == ["--metrics-port", str(port)]
        assert f":{port}/readyz" in services[name]["healthcheck"]["test"][-1]
    for name in ("scorer", "learner"):
        assert not {"ports", "container_name"} & set(services[name])  # either would stop --scale


@pytest.mark.parametrize("file", ["docker-compose.yml", "docker-compose.cluster.yml"])
def test_an_exported_secret_reaches_the_consumers(file):
    services = compose_services(file, PEHRA_SECRET="abc", PEHRA_KAFKA__BOOTSTRAP="theirs.invalid:9092")
    assert [services[name]["environment"]["PEHRA_SECRET"] for name in ("scorer", "learner")] == ["abc", "abc"]


def test_the_simulator_cannot_reach_an_existing_cluster():
    theirs = {"PEHRA_KAFKA__BOOTSTRAP": "theirs.invalid:9092"}
    services = compose_services("docker-compose.cluster.yml", **theirs)
    assert set(services) == {"scorer", "learner", "prometheus", "grafana"}
    assert all(theirs.items() <= services[name]["environment"].items() for name in ("scorer", "learner"))
    assert compose_services(**theirs)["simulator"]["environment"]["PEHRA_KAFKA__BOOTSTRAP"] == "kafka:19092"


def test_the_shipped_settings_change_nothing_and_their_examples_are_valid(tmp_path):
    assert load_settings(CONFIG / "pehra.toml") == Settings()
    examples = re.sub(r"(?m)^# (?=\w+ = )", "", (CONFIG / "pehra.toml").read_text())
    (tmp_path / "examples.toml").write_text(examples)
    assert load_settings(tmp_path / "examples.toml") != Settings()


@pytest.mark.parametrize("name", ["settings.md", "metrics.md", "features.md", "aggregates.md", "files.md"])
def test_a_reference_page_keeps_up_with_the_code(name):
    render, page = runpy.run_path(str(ROOT / "docs" / "generate.py"))["render"], ROOT / "docs" / name
    assert render(page) == page.read_text(encoding="utf-8"), "Run `make generated`"


@pytest.mark.parametrize("name", ["model", "pipeline"])
def test_the_committed_dashboard_is_the_generated_one(name):
    render = runpy.run_path(str(CONFIG / "grafana" / "generate.py"))["render"]
    committed = (CONFIG / "grafana" / "dashboards" / f"{name}.json").read_text()
    assert render(CONFIG / "grafana" / f"{name}.toml") == committed, "Run `make generated`"


def test_every_panel_has_a_unit_and_a_sentence():
    for panel in panels():
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert panel["description"].endswith(".")


def test_alerts_fire_and_stay_quiet():
    need("promtool", "--version")
    for arguments in (
        ["check", "config", CONFIG / "prometheus/prometheus.yml"],
        ["test", "rules", ALERT_CASES],
    ):
        done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_an_alert_has_real_metrics_both_cases_and_a_runbook_entry(rule):
    named = {re.sub("_(bucket|count)$", "", name) for name in re.findall(r"pehra_\w+", rule["expr"])}
    assert named <= METRICS
    cases = [
        case for test in yaml.safe_load(ALERT_CASES.read_text())["tests"] for case in test["alert_rule_test"]
    ]
    assert {"exp_alerts" in case for case in cases if case["alertname"] == rule["alert"]} == {True, False}
    assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"
    assert f"\n## {rule['alert']}\n" in (ROOT / "docs" / "runbook.md").read_text()
