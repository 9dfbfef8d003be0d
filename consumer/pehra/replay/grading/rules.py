"""Each rule's hits over the whole file. Rules need no time to learn, so there is no warm-up to leave out."""

import numpy as np

from pehra.arrays import joined
from pehra.compiled import Array
from pehra.messages.decision import BY_ALLOW_LIST, BY_DENY_LIST
from pehra.replay.grading.findings import RuleGrade
from pehra.replay.ground_truth import UNGRADED
from pehra.replay.run import Run


def grade_rules(run: Run, truth: Array) -> list[RuleGrade]:
    """`truth` has a row for each payment of the file."""
    if not run.rule_hits:
        return []
    rows = joined([rows for _, rows in run.rule_hits])
    truth = truth[np.concatenate([positions for positions, _ in run.rule_hits])]
    hits, high = run.rules.set.hits(rows), rows["margin"] > rows["review_margin"]
    sole = _sole_flags(run, rows, hits, high)
    grades = []
    for rule, own, alone in zip(run.rules.rules, hits.T, sole.T, strict=True):
        frauds, only = (rows["amount_paise"][which & (truth == 1)] for which in (own, alone))
        graded = int((own & (truth != UNGRADED)).sum())
        catch_is_known = rule.action != "allow" and (graded or not own.any())
        grades.append(
            RuleGrade(
                name=rule.name,
                action=rule.action,
                shadow=rule.shadow,
                reason=rule.reason,
                hits=int(own.sum()),
                frauds=len(frauds),
                fraud_rupees=int(frauds.sum()) / 100,
                precision=len(frauds) / graded if graded else None,
                only_frauds=len(only) if catch_is_known else None,
                only_rupees=int(only.sum()) / 100 if catch_is_known else None,
                model_overlap=float(high[own].mean()) if own.any() else None,
            )
        )
    return grades


def _sole_flags(run: Run, rows: Array, hits: Array, high: Array) -> Array:
    """The hits that are flagged with their rule in force, and would be allowed without it."""
    actions = np.array([rule.action for rule in run.rules.rules])
    in_force = np.array([not rule.shadow for rule in run.rules.rules])
    unallowed = ~(hits & in_force & (actions == "allow")).any(axis=1)
    unlisted = ~np.isin(rows["decided_by"], (BY_ALLOW_LIST, BY_DENY_LIST))
    flags = hits & ((actions == "block") | ((actions == "review") & unallowed[:, None]))
    flaggers = (flags & in_force).sum(axis=1) + (high & unallowed)
    sole: Array = flags & (flaggers[:, None] == in_force) & unlisted[:, None]
    return sole
