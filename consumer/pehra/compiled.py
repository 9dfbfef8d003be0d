"""The `kernel` decorator: numba, with a cache that is never stale and needs no writable install."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any
"""One element of a structured array. Writing to its fields writes to the array."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from pehra\.([\w.]+) import", re.MULTILINE)


def kernel(function: _Function) -> _Function:
    """Compile a function on first use, and keep the machine code for later starts."""
    users_choice = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_root() / _fingerprint(Path(function.__code__.co_filename)))
    try:
        return cast(_Function, numba.njit(cache=True, error_model="numpy")(function))
    finally:
        numba.config.CACHE_DIR = users_choice


def inlined(function: _Function) -> _Function:
    """A helper that is compiled into the kernels that call it. Called from Python, it stays plain Python.

    It may allocate nothing, because it counts no references to its arrays, which would cost 10 ns a call.
    """
    return cast(_Function, register_jitable(forceinline=True, _nrt=False, error_model="numpy")(function))


@cache
def _cache_root() -> Path:
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("pehra") / "kernels")
    nearest = next(folder for folder in (root, *root.absolute().parents) if folder.exists())
    return root if os.access(nearest, os.W_OK) else Path(tempfile.mkdtemp(prefix="pehra-kernels-"))


@cache
def _fingerprint(module: Path) -> str:
    """Hash a module with all that it imports. numba alone misses a change in a callee's file."""
    source = module.read_text(encoding="utf-8")
    imported = (_PACKAGE.joinpath(*name.split(".")).with_suffix(".py") for name in _IMPORT.findall(source))
    parts = [source, *(_fingerprint(path) for path in imported if path.exists())]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]
