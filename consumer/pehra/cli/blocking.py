"""`pehra blocking`."""

from typer import Typer

from pehra.cli.options import Bootstrap, Config, Prefix, kafka_settings
from pehra.settings import Settings

blocking = Typer(help="Stop or allow blocking on every scorer at once. This needs no learner.")


@blocking.command()
def off(config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None) -> None:
    """Answer review in place of block, until `pehra blocking on`."""
    _switch(kafka_settings(config, bootstrap, prefix), on=False)
    print("Blocking is off, for scorers that run now and those that start later.")


@blocking.command()
def on(config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None) -> None:
    """Undo `pehra blocking off`."""
    _switch(kafka_settings(config, bootstrap, prefix), on=True)
    print("Blocking is allowed again, on scorers whose settings have blocking.enabled.")


def _switch(settings: Settings, on: bool) -> None:
    """It does not read the deployment's manifest, since an emergency stop should depend on little."""
    from pehra.service.control import Control

    Control(settings).switch_blocking(on)
