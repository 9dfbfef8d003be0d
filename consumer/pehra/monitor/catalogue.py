"""Every metric, declared once. Their labels take few values, so the number of series is bounded."""

from collections.abc import Sequence

from pehra.labels import rule
from pehra.messages.decision import SPARED
from pehra.messages.internal import ACTIONS
from pehra.messages.vocabulary import Cause, Skip

COUNTERS = {
    # name: (label, help)
    "scores": ("action", "Payments scored."),
    "alerts": (
        "decider",
        "Reviews and blocks, by what decided them. Only those by score spend the alert budget.",
    ),
    "rule_hits": ("rule", "Payments that a rule matched, whether or not it decided, and in shadow too."),
    "late_scores": ("", "Scores made too long after their payment arrived to count as a block."),
    "blocks_spared": (
        "why",
        "Would-be blocks that became reviews: late, capped, explored, one_report or switched_off.",
    ),
    "repeats": ("stage", "Payments dropped as repeats, or as part of a warm start's history."),
    "joined_payments": ("", "Scored payments that the learner has cached."),
    "labels": ("outcome", "Labels, by what became of them."),
    "examples": (
        "outcome",
        "Examples that reached the trainer: learnt, unsampled, or skipped for a pause or rollback.",
    ),
    "skipped": ("why", "Valid messages that were left out on purpose, such as by `input.where`."),
    "faulty_fields": ("field", "Optional fields and signals that could not be read, and count as missing."),
    "dead_letters": ("cause", "Messages that could not be used."),
    "transactions": ("outcome", "Kafka transactions: committed, aborted, or in doubt and so restarted."),
    "lost_input": ("topic", "Times that Kafka deleted records before Pehra had read them."),
    "requests": ("outcome", "HTTP requests: scored, timed_out, labelled, explained, refused or unavailable."),
    "refused": (
        "what",
        "Models, commands, lists, rules and outlooks that could not be read and were not used.",
    ),
}

LABEL_VALUES: dict[str, Sequence[str]] = {
    "scores": ACTIONS,
    "blocks_spared": SPARED[1:],
    "alerts": ("score", "rule", "deny_list"),
    "repeats": ("warm_start", "score", "join"),
    "labels": (
        *rule.OUTCOMES.values(),
        "early",
        "parked",
        "unmatched",
        "suspect",
        "released",
        "discarded",
        "overflowed",
    ),
    "skipped": tuple(Skip),
    "faulty_fields": ("device", "kind", "channel", "mcc", "outcome"),
    "examples": ("learnt", "unsampled", "skipped"),
    "dead_letters": tuple(Cause),
    "transactions": ("committed", "aborted", "restarted"),
    "requests": ("scored", "timed_out", "labelled", "explained", "refused", "unavailable"),
    "refused": ("model", "command", "lists", "rules", "outlook"),
}
"""These series start at zero, because Prometheus sees no increase in a series's first sample."""

PARTITION_GAUGES = {
    "lag_offsets": "Offsets between a stage and the end of its input.",
    "restore_offsets": "Offsets that a restore has yet to read.",
    "profiles": "Payers, payees or devices in memory.",
    "held_payments": "Payments that wait for an earlier one of the same payer or device.",
    "review_threshold": "The score above which a payment is reviewed.",
    "alert_budget": "The share of a usual day's payments that the threshold aims to flag.",
    "alerts_per_day": "The alert budget as a count, for the whole deployment.",
    "cached_payments": "Payments whose features are kept for a label.",
    "waiting_payments": "Payments that have not matured, so the weights have yet to learn them.",
    "suspect_labels": "Labels that the guard holds for the operator.",
    "reports_stopped": "1 while fraud reports have stopped, and silence is not counted as good.",
    "label_lag_seconds": "How far, in payment time, the reading of labels is behind the payments.",
    "payment_time_seconds": "Payment time, in seconds since 1970.",
    "reputations": "Payers, payees and devices with a fraud report.",
    "learning_paused": "1 while the operator has paused learning.",
    "drift_events": "Drift alarms: times that the share of missed fraud rose.",
}

TRAINER_GAUGES = {
    # name: (label, help). Only the process that trains has these.
    "rolling_error": (
        "model",
        "Share of recent payments misjudged at 0.5, by the served scores and by never flagging.",
    ),
    "rolling_log_loss": ("", "Mean log loss of recent served scores."),
    "rolling_precision": ("", "Share of recent alerts that were fraud."),
    "rolling_recall": ("", "Share of recent fraud that was alerted."),
    "rolling_calibration": ("", "The mean recent score divided by the reported fraud rate. 1 is ideal."),
    "band_fraud_rate": ("band", "Recent fraud rate in each band of scores, which is named by its upper end."),
    "band_mean_score": ("band", "The mean score of the payments in this band."),
    "hour_fraud_share": ("hour", "The share of recent fraud that fell in this hour of the day."),
    "hour_score_share": ("hour", "The share of recent fraud that the scores predicted for this hour."),
    "graded": ("verdict", "Payments with a verdict so far: good or fraud."),
    "rule_graded": ("rule", "A rule's hits that have a verdict, with a half-life of a week."),
    "rule_precision": ("rule", "The share of a rule's graded hits that were fraud."),
    "fraud_rupees": ("outcome", "Reported fraud so far: caught by an alert, or missed."),
    "regret": (
        "span",
        "Served log loss less that of the best fixed weights: recent, and total for this trainer.",
    ),
}

PROCESS_GAUGES = {
    "ready": ("service", "1 while the service works and has restored its partitions, as /readyz says."),
    "build_info": ("version", "Always 1. Its label is the release that the process runs."),
    "model_version": ("", "The version of the model that is being served."),
    "model_age_seconds": ("", "Time since the served model was published."),
    "model_warm": ("", "1 once the served model has finished warming up."),
    "blocking_on": ("", "1 while the scorer may answer block."),
    "disk_free_bytes": ("", "Free space on the disk cache's volume."),
    "disk_cache_bytes": ("", "Size of the disk cache."),
    "label_wait_seconds": ("", "The setting labels.wait, to compare with the report delay."),
    "feature_shift": ("feature", "How far the last day's values lie from the last fortnight's (PSI)."),
}

HISTOGRAMS = {
    "latency_seconds": (
        "From a payment's arrival in Kafka to the commit of its score.",
        (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 5, 60),
    ),
    "request_seconds": (
        "From an HTTP request for a score to its answer.",
        (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 5),
    ),
    "report_delay_seconds": (
        "From a payment to its fraud report, in payment time.",
        tuple(3600 * hours for hours in (0.25, 1, 3, 6, 12, 18, 24, 48, 96, 168, 336, 720, 1080)),
    ),
}
