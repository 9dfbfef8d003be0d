"""Conditions, checked and ready to run on whole batches."""

from collections.abc import Mapping
from typing import Generic

import numpy as np

from pehra.compiled import Array
from pehra.conditions.machine import INSTRUCTION, Opcode, run
from pehra.conditions.names import BatchT, ConditionError, Name


class Conditions(Generic[BatchT]):
    """Each text is keyed by what an error should call it, such as "Rule big_night".

    >>> from pehra.conditions.names import Type
    >>> big = Conditions({"Rule big": "amount > 2000"}, {"amount": Name(Type.NUMBER, np.array)})
    >>> big.hold([500, 5000, np.nan], 3).tolist()
    [[False, True, False]]
    """

    def __init__(self, texts: Mapping[str, str], names: Mapping[str, Name[BatchT]]) -> None:
        self._count, self._depth = len(texts), 1
        columns: dict[str, int] = {}
        constants: list[float] = []
        instructions = []
        for result, (title, text) in enumerate(texts.items()):
            # The SQL parser is slow to import, and a deployment without conditions never needs it.
            from pehra.conditions.compiler import compile_condition

            try:
                code = compile_condition(text, names)
            except ConditionError as error:
                raise ConditionError(f"{title}: {error}") from None
            for op, name, values in code:
                start = columns.setdefault(name, len(columns)) if name else len(constants)
                constants += values
                instructions.append((op, start, start + len(values)))
            instructions.append((Opcode.RESULT, result, 0))
            pushes = sum(instruction.op in (Opcode.COLUMN, Opcode.CONSTANT) for instruction in code)
            self._depth = max(self._depth, pushes)
        self._instructions = np.array(instructions, INSTRUCTION)
        self._constants = np.array(constants, np.float64)
        self._reads = [names[name].read for name in columns]

    def hold(self, batch: BatchT, size: int) -> Array:
        """Which of the batch's payments meet each condition: a row of booleans for each, in order."""
        results = np.empty((self._count, size), np.bool_)
        if self._count:
            columns = np.empty((len(self._reads), size))
            for place, read in enumerate(self._reads):
                columns[place] = read(batch)
            run(self._instructions, self._constants, self._depth, columns, results)
        return results
