"""What every Numba kernel shares: compile options and a seedable random stream."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast, get_args

import numba
import numpy as np
import numpy.typing as npt
from numba.core import event
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from anympe_lightning.runtime.caching import keep_on_disk
from anympe_lightning.runtime.notice import CompileNotice
from anympe_lightning.runtime.signals import undisturbed

Array: TypeAlias = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


# Numba compiles a kernel again for each literal or narrower argument that is not wrapped in this.
as_int = cast(Callable[[Any], int], np.int64)

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
_SCALARS = (None, bool, int, float, np.uint64)
event.register("numba:compile", CompileNotice())


class _ObjectKernel(CPUDispatcher):
    """To return an array or a named tuple Numba runs Python, and crashes if Ctrl-C lands there."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        call = partial(super().__call__, *arguments, **keywords)
        if not self.overloads and not keywords:  # compiling is slow, so Ctrl-C may stop that
            self._compile_for_args(*arguments)  # type: ignore[attr-defined]
        return undisturbed(call)


def _jit(function: Any, **options: Any) -> Any:
    compiled: Any = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    if not isinstance(compiled, CPUDispatcher):  # under NUMBA_DISABLE_JIT
        return compiled
    returned = function.__annotations__["return"]
    if not all(kind in _SCALARS for kind in get_args(returned) or [returned]):
        compiled = _ObjectKernel(function, targetoptions=compiled.targetoptions)
    keep_on_disk(compiled)
    return compiled


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that threads run it at once."""
    return _jit(function, _nrt=True)


def helper(function: Function) -> Function:
    """A kernel that allocates nothing. It counts no references, which in inner loops costs 10x."""
    return _jit(function, _nrt=False, forceinline=True)


def inner(function: Function) -> Function:
    """A helper for kernels only, which compiles faster for having no entry from Python.

    Python that calls it runs it uncompiled. Literal arguments need no `as_int`.
    """
    return register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function)


def shared(function: Function) -> Function:
    """Like `inner`, for a long function with several callers, which is not pasted into each."""
    return register_jitable(_nrt=False, **_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A few lines that allocate, pasted into the kernel that calls them.

    Each level of calls compiles all that lies below it once more, and this adds no level.
    """
    return _jit(function, inline="always")


@helper
def scramble(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def new_stream(seed: int, key: int) -> Array:
    """A random stream that depends on nothing but its two numbers."""
    stream = np.empty(1, np.uint64)
    stream[0] = scramble(scramble(np.uint64(seed) + np.uint64(1)) ^ np.uint64(key))
    return stream


@kernel
def row_stream(seed: int, row: Array) -> Array:
    """A stream keyed by a query's cells, so that its answer does not depend on its batch."""
    stream = new_stream(seed, as_int(0))
    for cell in row:
        stream[0] = scramble(stream[0] + np.uint64(cell + 3))
    return stream


@helper
def uniform(stream: Array) -> float:
    """The next number in (0, 1)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    return (np.int64(scramble(stream[0]) >> np.uint64(12)) + 0.5) * 2.0**-52


@helper
def below(stream: Array, count: int) -> int:
    """The next integer in [0, count)."""
    return int(uniform(stream) * count)


@helper
def draw(stream: Array, weights: Array, start: int, stop: int) -> int:
    """An index in [0, stop - start), with chance proportional to weights[start:stop]."""
    total = 0.0
    for index in range(start, stop):
        total += weights[index]
    remaining = uniform(stream) * total
    chosen = start
    for index in range(start, stop):
        if weights[index] > 0:
            chosen = index
            remaining -= weights[index]
            if remaining < 0:
                break
    return chosen - start


@kernel
def with_room(array: Array, needed: int) -> Array:
    """The array itself, or a longer copy if it has fewer than `needed` entries."""
    if needed <= len(array):
        return array
    longer = np.empty(2 * needed, array.dtype)
    for index in range(len(array)):
        longer[index] = array[index]
    return longer
