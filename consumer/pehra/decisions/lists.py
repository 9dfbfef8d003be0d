"""Payers and payees that are allowed or denied whatever their score."""

import re
from pathlib import Path

import msgspec
import numpy as np

from pehra.compiled import Array
from pehra.errors import PehraError
from pehra.index import ABSENT, Index
from pehra.messages.hashing import Hasher
from pehra.settings.toml_file import read_toml

_MOST_MIB = 16
_ADDRESS = re.compile(r"[\w.+-]+@[\w.-]+|\d{8,}")


class _Addresses(msgspec.Struct, forbid_unknown_fields=True):
    payers: tuple[str | int, ...] = ()
    payees: tuple[str | int, ...] = ()

    def __post_init__(self) -> None:
        for role, addresses in (("payers", self.payers), ("payees", self.payees)):
            for number, address in enumerate((str(entry).strip() for entry in addresses), 1):
                if address.count("@") > 1 or address.startswith("*@") or not address.isprintable():
                    raise ValueError(
                        f"entry {number} of {role} would match nobody: it is several addresses or a pattern, "
                        "or has an invisible character"
                    )


class _ListsFile(msgspec.Struct, forbid_unknown_fields=True):
    allow: _Addresses = msgspec.field(default_factory=_Addresses)
    deny: _Addresses = msgspec.field(default_factory=_Addresses)


class Lists:
    def __init__(self) -> None:
        self._lists: list[tuple[str, str, Index]] = []

    @classmethod
    def read(cls, path: Path | None, hasher: Hasher) -> "Lists":
        lists = cls()
        written = _parse(path) if path else _ListsFile()
        for name, group in (("allow", written.allow), ("deny", written.deny)):  # the later one wins
            for role, addresses in (("payer", group.payers), ("payee", group.payees)):
                if addresses:
                    keys, index = np.array([hasher.address(str(a)) for a in addresses], np.uint64), Index()
                    index.put(keys, np.zeros(len(keys), np.int64))
                    lists._lists.append((name, role, index))
        return lists

    def __len__(self) -> int:
        return sum(len(index) for _, _, index in self._lists)

    def find(self, payments: Array) -> dict[int, tuple[str, str]]:
        """For each listed payment's position: the list, "allow" or "deny", and who is on it."""
        return {
            position: (name, role)
            for name, role, index in self._lists
            for position in (index.find(payments[role]) != ABSENT).nonzero()[0].tolist()
        }


def _parse(path: Path) -> _ListsFile:
    try:
        return msgspec.convert(read_toml(path, _MOST_MIB), _ListsFile)
    except (OSError, ValueError) as error:
        cause = _ADDRESS.sub("***", str(error))  # it quotes a key, which may be a misplaced address
        raise PehraError(
            f"Cannot read the lists file {path}: {cause}. It is TOML with tables [allow] and [deny], "
            'each with payers = ["a@bank"] or payees = [...].'
        ) from None
