"""`pehra labels`."""

from typer import Typer

from pehra.cli.options import QUEUED, Bootstrap, Config, Prefix, control

labels = Typer(help="Decide on the labels that were held because their feed looked broken.")


@labels.command()
def release(config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None) -> None:
    """The held labels are true: learn from them."""
    done = control(config, bootstrap, prefix).decide_on_suspects(release=True)
    print("Any labels that were held are released, and now count." if done else QUEUED)


@labels.command()
def discard(config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None) -> None:
    """The held labels are wrong: drop them."""
    done = control(config, bootstrap, prefix).decide_on_suspects(release=False)
    print("Any labels that were held are discarded. Send the true ones again." if done else QUEUED)
