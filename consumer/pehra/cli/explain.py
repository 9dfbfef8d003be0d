"""`pehra explain`."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from pehra.cli.options import AsJson, Bootstrap, Config, Prefix, Shadow, control
from pehra.errors import PehraError
from pehra.settings import Settings

if TYPE_CHECKING:
    from pehra.messages.questions import Explanation

_DECIDED_BY = {
    "unknown": "An earlier release scored it, and kept no reasons or model version",
    "warming_up": "No list or rule applied, and no score counts while the model is warming up",
    "threshold": "Its score, against the threshold",
    "rule": "A rule",
    "allow_list": "The allow list",
    "deny_list": "The deny list",
    "late": "It would have been blocked, but its score was late",
    "capped": "It would have been blocked, but the cap on blocks had been reached",
    "explored": "It would have been blocked, but was let through to learn from",
    "one_report": "It would have been blocked, but only for a single report on the payee",
    "switched_off": "It would have been blocked, but blocking was off",
}


def explain(
    id: Annotated[str, Argument(metavar="ID", help="The payment's id.")],
    as_json: AsJson = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    shadow: Shadow = None,
) -> None:
    """Show one payment's score, what decided its action, its inputs and its labels. It needs a learner."""
    from msgspec import json

    from pehra.messages.questions import NOT_KEPT
    from pehra.service import questions

    cluster = control(config, bootstrap, prefix, shadow).cluster
    if not (found := questions.explain(cluster, id.strip())):
        raise PehraError(NOT_KEPT)
    if as_json:
        sys.stdout.buffer.write(json.encode(found) + b"\n")
    else:
        _print(found, cluster.settings)


def _print(found: "Explanation", settings: Settings) -> None:
    from pehra.cli.tables import local_time_of, print_columns, print_facts

    labels = [
        ("fraud" if label.fraud else "good")
        + (f", from {label.source}" if label.source else "")
        + (f", at {local_time_of(label.time, settings)}" if label.time else "")
        for label in found.labels
    ]
    print_facts({
        "Payment": [found.id, f"{found.amount:,.2f} at {local_time_of(found.time, settings)}"],
        "Shared id": ["An earlier payment has this id too. This is the latest"] * found.shared_id,
        "Action": [found.action],
        "Decided by": [_DECIDED_BY[found.decided_by]],
        "Score": [_score(found)],
        "Reasons": [reason.text for reason in found.reasons],
        "Rules": list(found.rules),
        "Outcome": ["It failed"] * found.failed + ["The API's fallback let it through"] * found.let_through,
        "Labels": labels or ["None"],
        "Learnt": [f"As {found.verdict}" if found.learnt else _why_not_learnt(found)],
    })  # fmt: skip
    print("\nInputs, as the model saw them:")
    print_columns(f"{name} = {value}" for name, value in found.inputs.items() if value is not None)


def _score(found: "Explanation") -> str:
    if found.decided_by == "unknown":
        return f"{found.score:.3g}"
    if found.threshold is not None:
        bar = f"threshold {found.threshold:.3g}"
    else:
        bar = "the model was warming up" if found.warming_up else "no score could raise a review just then"
    return f"{found.score:.3g}, from model {found.model}; {bar}"


def _why_not_learnt(found: "Explanation") -> str:
    if found.shared_id:
        return "No. A label cannot say which of the payments with this id it means"
    if found.verdict:
        return f"Not yet. Reputations count it as {found.verdict}, and the weights will within labels.wait"
    unreportable = found.failed or (found.action == "block" and not found.let_through)
    return "No. It did not go through, so only a label can teach it" if unreportable else "Not yet"
