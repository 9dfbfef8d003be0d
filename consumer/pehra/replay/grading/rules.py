"""Each rule's hits over the whole file. Rules need no time to learn, so no start is left out."""

import numpy as np

from pehra.arrays import joined
from pehra.compiled import Array
from pehra.messages.decision import BY_ALLOW_LIST, BY_DENY_LIST, BY_RULE
from pehra.messages.internal import ALLOW
from pehra.replay.grading.findings import RuleGrade
from pehra.replay.ground_truth import UNGRADED
from pehra.replay.run import Run
from pehra.settings.rules import Rule


def grade_rules(run: Run, truth: Array) -> list[RuleGrade]:
    """`truth` has a row for each payment of the file."""
    if not run.rule_hits:
        return []
    hit = np.concatenate([positions for positions, _ in run.rule_hits])
    rows = joined([rows for _, rows in run.rule_hits])
    hits, truth = run.rules.set.hits(rows), truth[hit]
    fraud, paise = truth == 1, rows["amount_paise"]
    by_model = rows["margin"] > rows["review_margin"]
    alerting = np.array([_alerts(rule) for rule in run.rules.rules])
    catchers = hits[:, alerting].sum(axis=1) + by_model + (rows["decided_by"] == BY_DENY_LIST)
    listed, allowed = (
        rows["decided_by"] == BY_ALLOW_LIST,
        (rows["decided_by"] == BY_RULE) & (rows["action"] == ALLOW),
    )
    outranked = {"allow": listed, "block": listed, "review": listed | allowed}

    grades = []
    for rule, own in zip(run.rules.rules, hits.T, strict=True):
        frauds, graded = own & fraud, int((own & (truth != UNGRADED)).sum())
        only = frauds & (catchers == _alerts(rule)) & ~outranked[rule.action]
        catches = rule.action != "allow"
        grades.append(
            RuleGrade(
                name=rule.name,
                action=rule.action,
                shadow=rule.shadow,
                reason=rule.reason,
                hits=int(own.sum()),
                frauds=int(frauds.sum()),
                fraud_rupees=int(paise[frauds].sum()) / 100,
                precision=int(frauds.sum()) / graded if graded else None,
                only_frauds=int(only.sum()) if catches else None,
                only_rupees=int(paise[only].sum()) / 100 if catches else None,
                model_overlap=float(by_model[own].mean()) if own.any() else None,
            )
        )
    return grades


def _alerts(rule: Rule) -> bool:
    return rule.action != "allow" and not rule.shadow
