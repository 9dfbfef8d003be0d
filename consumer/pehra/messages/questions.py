"""What the commands and the API ask of the learners, and the answers.

A question goes into the ledger, so it reaches whichever process holds that partition, after all that was
written before it. Its answers come on the answers topic, keyed by its token.
"""

from msgspec import Struct, structs

from pehra.messages.outgoing import ScoreMessage

MOST_IDS = 500
"""In one question, which keeps it under Kafka's limit of 1 MB."""

RESIZED = "resized"
"""The token of an answer to no question, by which a resize tells the API the new number of partitions."""

NOT_KEPT = "No payment with this id is kept. It was never scored, or is older than labels.window."
NO_ANSWER = "No learner has answered. Check that `pehra learn` is running, and has caught up."


class Find(Struct, frozen=True, tag="find"):
    token: str
    ids: list[str]


class Explain(Struct, frozen=True, tag="explain"):
    token: str
    ids: list[str]


class ListAlerts(Struct, frozen=True, tag="list_alerts"):
    token: str
    since_ms: int
    only_open: bool
    most: int


Question = Find | Explain | ListAlerts


class Verdict(Struct, frozen=True):
    """One label."""

    fraud: bool
    source: str | None
    time: str | None


class Explanation(ScoreMessage, kw_only=True, gc=True):
    """The score as it was served, and what lay behind it."""

    amount: float
    decided_by: str
    threshold: float | None
    """The score above which payments were then reviewed. Null while none could be."""
    inputs: dict[str, float | str | None]
    failed: bool
    let_through: bool
    """Whether the API gave its fallback for this payment, and that was not to block."""
    labels: list[Verdict]
    verdict: str | None
    """What the payment counts as now: fraud or good."""
    learnt: bool
    shared_id: bool = False
    """Whether an earlier payment, with another payer or payee, has this id too. No label is then applied."""

    def served(self) -> ScoreMessage:
        return ScoreMessage(**{f.name: getattr(self, f.name) for f in structs.fields(ScoreMessage)})


class Alert(Struct, frozen=True):
    id: str
    time: str
    amount: float
    score: float
    expected_loss: float
    action: str
    labelled: bool
    reasons: list[str]


class Answer(Struct, frozen=True, tag="answer"):
    """One ledger partition's answer, or a part of it."""

    partitions: int
    """How many partitions there are to answer."""
    ids: list[str] = []
    shared_ids: list[str] = []
    """Those of `ids` that more than one payment has."""
    explanations: list[Explanation] = []
    tags: list[bytes] = []
    """The `party_tags` of those payments."""
    alerts: list[Alert] = []
    matches: int = 0
    """How many alerts the question matched in this partition, those left out included."""
    last: bool = True
