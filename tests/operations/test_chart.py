"""The Helm chart, as far as it can be checked without Kubernetes."""

import subprocess

import kubernetes_validate
import pytest
import yaml

from pehra.settings import load_settings
from tests.support.stack import CONFIG, need

CHART = CONFIG / "helm" / "pehra"
LEAST = {"image": {"repository": "registry.invalid/pehra"}, "bootstrap": "a.invalid:9092,b.invalid:9092"}
MOST = LEAST | {
    "prefix": "prod.",
    "config": '[labels]\nwait = "2h" # {{ not a template }}\n',
    "existingSecret": "hash-key",
    "envFrom": [{"secretRef": {"name": "kafka"}}],
    "env": [{"name": "PEHRA_TIMEZONE", "value": "UTC"}],
    "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}],
    "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    "learner": {"storage": {"className": "fast"}},
    "api": {"enabled": True, "existingSecret": "api-token"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True},
}


def helm(*command, values):
    need("helm", "version")
    arguments = ["helm", *command, CHART, "--values", "-"]
    return subprocess.run(arguments, input=yaml.safe_dump(values), capture_output=True, text=True)


def rendered(values):
    done = helm("template", "pehra", values=values)
    assert done.returncode == 0, done.stderr
    return {(d["kind"], d["metadata"]["name"]): d for d in yaml.safe_load_all(done.stdout) if d}


@pytest.mark.parametrize("values", [LEAST, MOST])
def test_the_chart_passes_lint_and_renders_what_the_kubernetes_schemas_allow(values):
    linted = helm("lint", "--strict", values=values)
    assert linted.returncode == 0, linted.stdout
    for resource in rendered(values).values():
        if not resource["apiVersion"].startswith("monitoring.coreos.com"):  # the operator's own kinds
            kubernetes_validate.validate(resource, "1.33", strict=True)


def test_the_pods_get_settings_that_pehra_reads_and_prometheus_gets_every_alert(tmp_path, monkeypatch):
    resources = rendered(MOST)
    (tmp_path / "pehra.toml").write_text(resources["ConfigMap", "pehra"]["data"]["pehra.toml"])
    (tmp_path / "secret").write_text("key\n")
    for name in [("Deployment", "pehra-scorer"), ("StatefulSet", "pehra-learner")]:
        spec = resources[name]["spec"]
        [container] = spec["template"]["spec"]["containers"]
        claims = [claim["metadata"] for claim in spec.get("volumeClaimTemplates", [])]
        volumes = [volume["name"] for volume in spec["template"]["spec"]["volumes"] + claims]
        assert sorted(mount["name"] for mount in container["volumeMounts"]) == sorted(volumes)
        for variable in container["env"]:
            monkeypatch.setenv(
                variable["name"], variable["value"].replace("/etc/pehra-secret", str(tmp_path))
            )
        settings = load_settings(tmp_path / "pehra.toml")
        assert (settings.kafka.bootstrap, settings.kafka.prefix) == (MOST["bootstrap"], "prod.")
        assert (settings.secret.get_secret_value(), settings.labels.wait_ms) == ("key", 7_200_000)
    alerts = yaml.safe_load((CONFIG / "prometheus" / "alerts.yml").read_text())
    assert resources["PrometheusRule", "pehra"]["spec"] == alerts


def test_the_api_gets_its_token_from_a_secret_and_a_service_that_leads_to_it():
    resources = rendered(MOST)
    pod = resources["Deployment", "pehra-api"]["spec"]["template"]
    token = {"name": "PEHRA_API__TOKEN", "valueFrom": {"secretKeyRef": {"name": "api-token", "key": "token"}}}
    assert token in pod["spec"]["containers"][0]["env"]
    assert resources["Service", "pehra"]["spec"]["selector"] == pod["metadata"]["labels"]
    assert "api.existingSecret" in helm("template", "pehra", values=LEAST | {"api": {"enabled": True}}).stderr


def test_a_value_that_has_no_default_is_asked_for():
    assert "Set bootstrap" in helm("template", "pehra", values=LEAST | {"bootstrap": ""}).stderr
