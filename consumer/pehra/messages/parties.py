"""Tells apart the scores of payments that share an id, as they do when two banks use the same reference.

A score names no payer or payee, so the API could not otherwise know which of them answers its request.
"""

import numpy as np
from msgspec import Struct

from pehra.compiled import Array

PARTIES_HEADER = "pehra.parties"


class ApiInUse(Struct, frozen=True, tag="api_in_use"):
    """Asks scorers for the header. It doubles the cost of producing a score, so until then they omit it."""


def party_tags(rows: Array) -> list[bytes]:
    """A hash of each row's payer and payee. The id is mixed in, so that equal parties give unequal tags."""
    mixed = (rows["payer"] ^ rows["payee"] << np.uint64(1)) * (rows["id"][:, 1] | np.uint64(1))
    tags: list[bytes] = (mixed >> np.uint64(32)).astype("<u4").view("V4").tolist()
    return tags
