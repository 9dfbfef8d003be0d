"""`pehra erase`."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from pehra.cli.options import AsJson, Bootstrap, Config, Prefix, Shadow, control
from pehra.errors import PehraError
from pehra.settings import Settings
from pehra.units import DAY_MS

if TYPE_CHECKING:
    from pehra.service.control import Control


def erase(
    address: Annotated[str, Argument(metavar="ADDRESS", help="A payer's or payee's address.")],
    as_json: AsJson = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    shadow: Shadow = None,
) -> None:
    """Forget a payer or payee, here and in every shadow. From then on it scores as never seen."""
    deployment = control(config, bootstrap, prefix, shadow)
    done, remains = {"the deployment": _erase(deployment, address)}, _remains(deployment.cluster.settings)
    for name in () if shadow else deployment.shadows():
        try:
            done[f"shadow {name}"] = _erase(control(config, bootstrap, prefix, name), address)
        except PehraError as error:
            raise PehraError(
                f"Shadow {name} still has it. Repeat with --shadow {name} and its --config. {error}"
            ) from None
    if as_json:
        print(json.dumps({"done": all(done.values()), "remains": remains}))
        return
    if queued := ", ".join(where for where in done if not done[where]):
        print(
            f"Queued, not done, in {queued}: a scorer or learner is not running. The next to start will obey."
        )
    else:
        print("Erased.")
    print("What remains:", *(f"- {line}" for line in remains), sep="\n")


def _erase(deployment: "Control", address: str) -> bool:
    from pehra.messages import values
    from pehra.messages.hashing import Hasher
    from pehra.messages.vocabulary import Unreadable
    from pehra.service.manifest import with_secret

    try:
        hashed = values.address(Hasher(with_secret(deployment.cluster).secret), address)
    except Unreadable as fault:
        raise PehraError(f"The address {fault.complaint}.") from None
    return deployment.erase(hashed)


def _remains(settings: Settings) -> list[str]:
    """The deployment does not store its window, so the words say which one they go by."""
    days = settings.labels.window_ms / DAY_MS
    return [
        f"Its past payments, under its hash, in Pehra's logs and caches: up to about {days + 14:.0f} days, "
        f"if labels.window is {days:g} days.",
        "Its reputation in kept model versions, which no rollback brings back: about a month.",
        f"Its hash in the list of erasures, so that its past never counts again: about {2 * days:.0f} days.",
        "The address itself in your own topics, the dead letters, lists and files. Pehra edits none.",
    ]
