"""`pehra blocking`."""

from typer import Typer

from pehra.cli.options import Bootstrap, Config, Prefix, control

blocking = Typer(help="Stop or allow blocking on every scorer at once. This needs no learner.")


@blocking.command()
def off(config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None) -> None:
    """Answer review in place of block, until `pehra blocking on`."""
    control(config, bootstrap, prefix).switch_blocking(on=False)
    print("Blocking is off, for scorers that run now and those that start later.")


@blocking.command()
def on(config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None) -> None:
    """Undo `pehra blocking off`."""
    control(config, bootstrap, prefix).switch_blocking(on=True)
    print("Blocking is allowed again, on scorers whose settings have blocking.enabled.")
