"""Catches a misspelt setting in the environment, which would otherwise be silently ignored."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from pydantic import BaseModel

from pehra.errors import PehraError

_START = "PEHRA_"
_ALIKE = 0.87
_FROM_KUBERNETES = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d+_|=tcp://")
"""Kubernetes gives each pod such variables for every service, and a service may be named pehra-metrics."""


def refuse_misspelt(environment: Mapping[str, str], settings: type[BaseModel]) -> None:
    """A name that resembles no setting is allowed, since a deployment may have variables of its own."""
    known = list(_variables(settings, _START))
    for typed, value in environment.items():
        name = typed.upper()
        is_setting = any(f"{name}__".startswith(f"{one}__") for one in known)
        if is_setting or not name.startswith(_START) or _FROM_KUBERNETES.search(f"{name}={value}"):
            continue
        begun = [one for one in known if name.replace("__", "_").startswith(one.replace("__", "_"))]
        if meant := begun or get_close_matches(name, known, 1, _ALIKE):
            raise PehraError(f"Wrong setting in the environment: {name} is not one. Is it {meant[-1]}?")


def _variables(model: type[BaseModel], start: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        variable = start + (field.alias or name).upper()
        is_section = isinstance(field.default, BaseModel)
        yield from _variables(type(field.default), f"{variable}__") if is_section else [variable]
