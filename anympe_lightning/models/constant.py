"""A part of a torch module that nothing may train, store, synchronise or average."""

from collections.abc import Callable
from typing import Generic, Self, TypeVar

from torch import Tensor, nn

Held = TypeVar("Held", bound=nn.Module)


class Constant(nn.Module, Generic[Held]):
    """Moves to a device with its parent, but is not among its parameters, buffers or modules."""

    def __init__(self, held: Held) -> None:
        super().__init__()
        self._held = (held,)  # torch does not look inside a tuple

    @property
    def held(self) -> Held:
        return self._held[0]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.held._apply(fn)
        return self
