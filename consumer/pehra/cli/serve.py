"""`pehra serve`."""

from typing import Annotated

from typer import Option

from pehra.cli.options import Bootstrap, Config, MetricsPort, Prefix, kafka_settings
from pehra.cli.process import quieten_collector, stop_on_signal

_METRICS_PORT = 9467


def serve(
    host: Annotated[
        str | None, Option(help="Any address but loopback needs api.token.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, Option(help="The port to listen on.", show_default="8080")] = None,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Answer requests for scores over HTTP. It needs `pehra score`; start more of either to scale out."""
    given = {"api": {"host": host, "port": port}, "metrics": {"port": metrics_port}}
    settings, stop = kafka_settings(config, bootstrap, prefix, **given), stop_on_signal()

    from pehra.api import server
    from pehra.kafka.cluster import Cluster
    from pehra.monitor.http import serving
    from pehra.monitor.logs import start_logging
    from pehra.monitor.monitor import Monitor

    start_logging()
    with server.bind(settings.api) as listener:
        cluster, monitor = Cluster(settings), Monitor(settings)
        cluster.prepare()
        with serving(monitor, settings.metrics, _METRICS_PORT):
            quieten_collector()
            server.serve(cluster, monitor, listener, stop)
