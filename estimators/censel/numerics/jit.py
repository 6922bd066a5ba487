"""How kernels are compiled and where the machine code is kept."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from platformdirs import user_cache_dir

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

PACKAGE = Path(__file__).parents[1]
CACHE = Path(os.environ.get("CENSEL_CACHE_DIR") or user_cache_dir("censel"))


@cache
def source_digest(path: Path) -> str:
    """A hash of a module and of the numerics modules that it imports, directly or not."""
    source = path.read_text(encoding="utf-8")
    imported = re.findall(r"^from censel\.(numerics\.[\w.]+) import", source, flags=re.MULTILINE)
    digests = [source_digest(PACKAGE / f"{module.replace('.', '/')}.py") for module in imported]
    return hashlib.sha256("".join([source, *digests]).encode()).hexdigest()[:16]


def cached(compiler: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    """Apply a numba decorator, caching in a folder named for the sources.

    Left alone, numba keeps stale code when a callee in another file changes.
    """
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(CACHE / source_digest(Path(function.__code__.co_filename)))
    try:
        return compiler(cache=True, error_model="numpy", **options)(function)
    finally:
        numba.config.CACHE_DIR = previous


def kernel(function: FunctionT) -> FunctionT:
    """Compile a function. Infinities, NaN and the order of sums keep their meaning."""
    return cast(FunctionT, cached(numba.njit, function, nogil=True, fastmath={"contract"}))


def summing_kernel(function: FunctionT) -> FunctionT:
    """Compile a function whose sums may be reordered, which lets them vectorise."""
    return cast(FunctionT, cached(numba.njit, function, nogil=True, fastmath={"contract", "reassoc", "nsz"}))


def inlined(function: FunctionT) -> FunctionT:
    """Compile a function into its callers, so that their loops still vectorise."""
    return cast(FunctionT, cached(numba.njit, function, nogil=True, fastmath={"contract"}, forceinline=True))
