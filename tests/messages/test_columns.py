"""Reading a whole column gives what reading each value gives, or declines."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pehra.messages.batch import attempt
from pehra.messages.columns import UNUSUAL
from pehra.messages.fields import PaymentReader
from pehra.messages.hashing import Hasher
from pehra.settings import Settings

FIELDS = PaymentReader(Settings(secret="k")).fields
USUAL = [
    ("id", ["T1", "t-2"]),
    ("time", ["2026-10-20T02:14:09.123456+05:30", "2026-12-31T23:59:59.999999+05:30"]),
    ("time", [1792442649.123, 1792442649123, 1792442649123999, 1792442649123000000]),
    ("time", [datetime(2026, 10, 20, 2, 14, 9, micros, UTC) for micros in (123000, 999999)]),
    ("payer", ["Asha@OkBank", "b@ybl"]),
    ("device", ["D1", None, "d2", ""]),
    ("amount", [4999.0, 0.285, -12]),
]
ODD = st.one_of(
    st.sampled_from(
        [None, True, 1, -1, 1e300, 2**64 - 1, [], {}, "", " a", "a\nb", "NA", "-", "É", "x" * 129]
    ),
    st.sampled_from(["2026-11-31", "1969-01-01", "2200-01-02"]).map("{}T00:00:00.000000+05:30".format),
    st.sampled_from(["24:00:00", "23:59:60"]).map("2026-01-01T{}.000000+05:30".format),
    st.datetimes(
        datetime(1970, 1, 3),
        datetime(2199, 1, 1),
        timezones=st.sampled_from([UTC, timezone(timedelta(hours=5.5)), timezone(timedelta(hours=-5.5))]),
    ).map(lambda time: time.isoformat(timespec="microseconds")),
    st.text(max_size=5),
    st.floats(0, 1e6),
)


@pytest.mark.parametrize(("name", "usual"), USUAL)
def test_usual_values_are_read_at_once(name, usual):
    assert list(FIELDS[name].read_usual(usual)) == list(map(FIELDS[name].read, usual))


@pytest.mark.parametrize(("name", "usual"), USUAL)
@settings(max_examples=100)
@given(odd=ODD, place=st.integers(0, 2))
def test_an_odd_value_is_read_the_same_or_declined(name, usual, odd, place):
    values = [*usual[:place], odd, *usual[place:]]
    with suppress(*UNUSUAL):
        assert (list(FIELDS[name].read_usual(values)), {}) == attempt(FIELDS[name].read, values, None)


@pytest.mark.parametrize("secret", [None, "k", "long" * 50])
def test_a_column_of_addresses_of_every_length_has_the_hashes_of_the_library(secret):
    addresses = [("Asha@OkBank" * 12)[:length] for length in range(1, 129)] * 2 + ["last"]
    column = PaymentReader(Settings(secret=secret)).fields["payer"].read_usual(addresses)
    assert column.tolist() == list(map(Hasher(secret).address, addresses))
