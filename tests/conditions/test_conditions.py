import sqlite3

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pehra.conditions.names import ConditionError, Name, Type
from pehra.conditions.program import Conditions
from pehra.features.payment_names import payment_names
from pehra.settings import Settings
from tests.support.events import payment, payments

SETTINGS = Settings(secret="key", signals={"numeric": ["risk", "vpn"], "categorical": ["City", "branch"]})
PAYMENTS = payments(
    [
        payment("a", amount=2000.1, kind="p2p", payee="Mule@Bank", risk=7, vpn=True, City="Pune", branch=12),
        payment("b", amount=50, kind="P2M", channel="qr", mcc="0742", device="D1", risk=0, vpn=False),
        payment("c", 3, amount=0, payee="c@bank", outcome="declined", City="Agra"),
    ],
    SETTINGS,
)


def matching(text):
    [hits] = Conditions({"Rule r": text}, payment_names(SETTINGS)).hold(PAYMENTS, len(PAYMENTS))
    return "".join(id for id, hit in zip(PAYMENTS.ids, hits, strict=True) if hit)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("amount = 2000.10", "a"),
        ("AMOUNT between 0 and 50 -- small", "bc"),
        ("payee = ' mule@BANK'", "a"),
        ("'SHOP@bank' <> payee", "ac"),
        ("payee NOT IN ('mule@bank', 'c@bank')", "b"),
        ("payer = payee", "c"),
        ("kind IN ('P2P', 'p2m')", "ab"),
        ("mcc = '0742' AND mcc IN (742, 743) AND mcc < 1000", "b"),
        ("outcome = 'failed'", "c"),
        ("city = 'PUNE' AND branch = 12 AND signal.branch = '12'", "a"),
        ("vpn AND vpn = true AND risk > 5", "a"),
        ("NOT vpn", "b"),
        ("hour >= 22", "c"),
        ("sqrt(power(risk, 2)) = 7 AND floor(amount) = 2000 AND ceil(amount) = 2001 AND ln(risk) > 1.9", "a"),
        ("amount % 50 = 0 AND round(amount / 20) = 3", "b"),
        ("greatest(risk, amount, 1) = 1 OR least(risk, amount) = 7", "ac"),
        ("if(kind = 'p2p', 1, 2) = 2", "bc"),
        # Arithmetic on amounts is that of decimals, and small numbers stay as they are.
        ("amount % 1 = 0.1 AND amount - 2000 = 0.1 AND amount + 0.2 = 2000.3", "a"),
        ("amount % 0.1 = 0 AND floor(amount * 4.1) IN (205, 8200) AND amount / 0.1 IN (500, 20001)", "ab"),
        ("amount * 1e-12 > 0", "ab"),
        # A missing value makes a condition false, and its opposite too.
        ("kind != 'p2p'", "b"),
        ("NOT (risk > 5)", "b"),
        ("device != 'd2'", "b"),
        ("amount / risk > 0", "a"),
        ("device IS NULL", "ac"),
    ],
)
def test_a_condition_reads_a_payment_as_it_was_sent(text, ids):
    assert matching(text) == ids


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("amuont > 5", "'amuont' is not a known name. The nearest is amount"),
        ('kind = "p2p"', "single quotes"),
        ("amount = 'high'", "amount is a number, and cannot be compared with 'high'"),
        ("amount > '5'", "is text"),
        ("payee > 5", "payee is an address, where a number is needed"),
        ("payee = 5", "cannot be compared with 5. Put it in 'single quotes'"),
        ("hour BETWEEN 23 AND 5", "never holds"),
        ("kind = channel", "cannot be compared"),
        ("kind = 'p2q'", "it is one of p2p, p2m"),
        ("mcc = 'shop'", "up to four digits"),
        ("mcc IN (0, 742)", "counts as missing"),
        ("device = ''", "counts as missing"),
        ("amount + 1", "is a number, where true or false is needed"),
        ("amount = NULL", "can only follow IS"),
        ("amount IN (SELECT 1)", "subquery"),
        ("amount IN (risk)", "list of constants"),
        ("amount > avg(amount)", "looks across rows"),
        ("lag(amount) OVER (ORDER BY hour) > 1", "looks across rows"),
        ("payee LIKE 'asha@bank%'", r"payee LIKE '\*\*\*' needs the text"),
        ("random() < 0.5", "not supported"),
        ("round(amount, 2) > 1", "not supported"),
        ("__import__('os').system('true')", "not supported"),
        ("amount > 2,00,000", "from character 11"),
        ("kind = 'p2p", "quote"),
        ("amount > 1; amount > 2", "exactly one"),
        ("", "SQL condition"),
        ("amount > 1e999", "not a number that can be used"),
        ("(" * 900 + "vpn" + ")" * 900, "not a SQL condition"),
        ("1+" * 1900 + "1 > 0", "nested too deeply"),
        (" OR ".join(["vpn"] * 1000), "more than 4,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_condition_is_refused_with_its_name_and_the_cause(text, complaint):
    with pytest.raises(ConditionError, match=f"^Rule r: .*{complaint}"):
        matching(text)


def test_a_long_chain_is_not_deep():
    assert matching(" OR ".join(f"risk={n}" for n in range(1, 300))) == "a"


def forms(patterns, *parts):
    return st.builds(str.format, st.sampled_from(patterns), *parts)


NUMBERS = st.recursive(
    st.sampled_from(["x", "y", "z", "0.0", "1.0", "2.5"]),
    lambda n: forms(
        [
            *("({} + {})", "{} - {}", "{} * {}", "{} / {}", "coalesce({}, {})", "abs({})", "-({})"),
            "CASE WHEN x > 0 THEN {} WHEN y > 0 THEN {} END",
        ],
        n,
        n,
    ),
    max_leaves=4,
)
TRUTHS = st.recursive(
    forms(
        [f"{{}} {op} {{}}" for op in ("<", "<=", "=", "!=", ">", ">=")]
        + ["{} BETWEEN {} AND ({})", "{} NOT BETWEEN ({}) AND {}", "{} NOT IN (-1, 2.5)", "{} IS NOT NULL"],
        *[NUMBERS] * 3,
    ),
    lambda t: forms(["{} AND {}", "{} OR {}", "NOT ({} OR {})", "({}) IS NOT TRUE", "({}) IS FALSE"], t, t),
    max_leaves=4,
)
TABLE = np.random.default_rng(0).choice([-1, 0, 1, 2.5, np.nan], (300, 3))


@given(st.lists(TRUTHS, min_size=1, max_size=3))
def test_conditions_mean_what_they_mean_in_sqlite(texts):
    names = {name: Name(Type.NUMBER, lambda table, at=at: table[:, at]) for at, name in enumerate("xyz")}
    hits = Conditions({str(n): text for n, text in enumerate(texts)}, names).hold(TABLE, len(TABLE))
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (x REAL, y REAL, z REAL)")
    database.executemany("INSERT INTO t VALUES (?, ?, ?)", TABLE.tolist())
    expected = [[bool(hit) for (hit,) in database.execute(f"SELECT {text} FROM t")] for text in texts]
    database.close()
    assert hits.tolist() == expected
