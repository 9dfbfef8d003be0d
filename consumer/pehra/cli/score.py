"""`pehra score`."""

from pehra.cli.options import Bootstrap, Config, From, MetricsPort, Prefix, Shadow, kafka_settings
from pehra.cli.process import run_service


def score(
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    shadow: Shadow = None,
    metrics_port: MetricsPort = None,
    start: From = None,
) -> None:
    """Score payments. Start more of these to scale out."""
    run_service(
        "score", kafka_settings(config, bootstrap, prefix, shadow, metrics={"port": metrics_port}), start
    )
