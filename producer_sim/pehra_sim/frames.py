"""Rows of numbers spelled out as ids and addresses. No spelling depends on whether a payment is fraud."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pehra_sim.chance import Array, hashed
from pehra_sim.payments import CHANNELS, NO_GANG, TRADES, trade_of
from pehra_sim.population import ACCOUNTS

_BANKS = ("okaxis", "okhdfcbank", "okicici", "oksbi", "ybl", "ibl", "axl", "upi")
_SERIAL_DIGITS = 12


def payment_frame(rows: Array, id_prefix: str, attack_names: Sequence[str]) -> pl.DataFrame:
    to_merchant = pl.col("to_merchant")
    numbers = pl.DataFrame(
        {name: rows[name] for name in ("serial", "time_ms", "amount_paise", "device", "to_merchant")}
        | _address_parts("payer", rows["payer"])
        | _address_parts("payee", rows["payee"])
        | {
            "channel": _named(CHANNELS, rows["channel"]),
            "mcc": _named(TRADES["mcc"].tolist(), trade_of(rows["payee"])),
            "fraud": rows["gang"] != NO_GANG,
            "attack": _named([*attack_names, ""], rows["gang"] % (len(attack_names) + 1)),
        }
    )
    return numbers.select(
        id=_id(id_prefix),
        time_ms="time_ms",
        payer=pl.format("{}@{}", "payer", "payer_bank"),
        payee=pl.format(
            "{}{}@{}", pl.when(to_merchant).then(pl.lit("q")).otherwise(pl.lit("")), "payee", "payee_bank"
        ),
        amount_paise="amount_paise",
        device=pl.when(pl.col("device") != 0).then(pl.format("D{}", "device")),
        kind=pl.when(to_merchant).then(pl.lit("p2m")).otherwise(pl.lit("p2p")),
        channel="channel",
        mcc=pl.when(to_merchant).then("mcc"),
        fraud="fraud",
        attack=pl.when("fraud").then("attack"),
    )


def label_frame(rows: Array, id_prefix: str, source_names: Sequence[str]) -> pl.DataFrame:
    numbers = pl.DataFrame({name: rows[name] for name in ("serial", "fraud", "time_ms")})
    return numbers.select(_id(id_prefix), "fraud", "time_ms", source=_named(source_names, rows["source"]))


def _id(prefix: str) -> pl.Expr:
    return (prefix + pl.col("serial").cast(pl.String).str.zfill(_SERIAL_DIGITS)).alias("id")


def _address_parts(role: str, accounts: Array) -> dict[str, Array | pl.Series]:
    """A phone number and a bank. The multiplier shares no factor with ACCOUNTS, so no numbers collide."""
    phones = 6_000_000_000 + (accounts + 1) * 1_654_435_761 % ACCOUNTS
    return {role: phones, f"{role}_bank": _named(_BANKS, hashed(0, accounts) % len(_BANKS))}


def _named(names: Sequence[str], places: Array) -> pl.Series:
    return pl.Series(names).gather(places.astype(np.uint32))
