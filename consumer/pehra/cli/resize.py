"""`pehra resize`."""

from typing import Annotated

from typer import Argument

from pehra.cli.options import Bootstrap, Config, Prefix, Shadow, kafka_settings


def resize(
    partitions: Annotated[int, Argument(min=1, max=256, help="The new value of kafka.partitions.")],
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    shadow: Shadow = None,
) -> None:
    """Change kafka.partitions, and keep all that is stored. Stop every scorer and learner first."""
    from pehra.monitor.logs import start_logging
    from pehra.service import resize

    start_logging()
    if moved := resize.resize(kafka_settings(config, bootstrap, prefix, shadow), partitions):
        print(f"Moved {moved.profiles:,} payer profiles and {moved.cached_payments:,} cached payments.")
    print(f"There are {partitions} partitions. Set kafka.partitions = {partitions}, and start Pehra.")
