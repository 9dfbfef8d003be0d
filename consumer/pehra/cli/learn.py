"""`pehra learn`."""

from pehra.cli.options import Bootstrap, Config, From, MetricsPort, Prefix, Shadow, kafka_settings
from pehra.cli.process import run_service


def learn(
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    shadow: Shadow = None,
    metrics_port: MetricsPort = None,
    start: From = None,
) -> None:
    """Learn from labels and publish the model. Start more of these to scale out."""
    run_service(
        "learn", kafka_settings(config, bootstrap, prefix, shadow, metrics={"port": metrics_port}), start
    )
