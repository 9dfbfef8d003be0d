"""Which module decodes each of a registry's formats."""

import pytest

from pehra.messages.formats import Decoder
from pehra.messages.formats.schema import Schema

MESSAGE = b'\0\0\0\0\1{"id": "T1"}'


def decoded(format_):
    return Decoder([("id",)], lambda _: Schema(format_, "{}", {})).decode([MESSAGE])


def test_a_format_is_read_by_the_module_of_its_name():
    assert decoded("JSON").at(("id",)) == ["T1"]


@pytest.mark.parametrize("format_", ["THRIFT", "SHAPE", "json.decoder", "..batch", ""])
def test_any_other_format_costs_only_its_messages(format_):
    assert "a format that Pehra does not read" in decoded(format_).faults[0].error.complaint
