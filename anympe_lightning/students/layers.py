"""What ITSELF and the memory estimate need to know of any `nn.Module`, found by running it."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


@contextmanager
def gradients_allowed() -> Iterator[None]:
    """Lightning predicts in inference mode, which `enable_grad` alone does not leave."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Dropout off, and afterwards each part back in the mode that it had."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes:
            part.training = mode


class _LastUses(TorchFunctionMode):
    """Records the ids of the tensors that torch functions are given, the latest last."""

    def __init__(self) -> None:
        super().__init__()
        self.ids: list[int] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor | tuple) and not isinstance(result, torch.Size):
            for given in (*args, *(kwargs or {}).values()):
                self.ids += map(id, given) if isinstance(given, list | tuple) else [id(given)]
        return result


def layers_in_order(module: nn.Module, inputs: Tensor) -> list[list[str]]:
    """The names of each layer's weights, from the input to the output.

    A layer is a part that holds weights of its own. The order is that of use, not of definition.
    """
    with evaluating(module), torch.no_grad(), _LastUses() as uses:
        module(inputs)
    last_use = {tensor: place for place, tensor in enumerate(uses.ids)}
    layers: dict[str, list[str]] = {}
    for name, weight in sorted(module.named_parameters(), key=lambda n: last_use.get(id(n[1]), -1)):
        if id(weight) in last_use:
            layers.setdefault(name.rpartition(".")[0], []).append(name)
    return list(layers.values())


def tunable_copy(module: nn.Module, tuned: Sequence[str]) -> tuple[nn.Module, nn.Module]:
    """A copy in which only the named weights learn, as a fixed front and the rest.

    The front need run only once. Only an `nn.Sequential` can be cut; other fronts are empty.
    """
    # Pruning and weight norm keep computed tensors, which deepcopy refuses.
    computed = {
        id(value): value.detach()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    twin = copy.deepcopy(module, computed).eval().requires_grad_(False)
    for name in tuned:
        twin.get_parameter(name).requires_grad_()
    if type(twin) is not nn.Sequential:
        return nn.Identity(), twin
    learns = [any(weight.requires_grad for weight in part.parameters()) for part in twin]
    return twin[: learns.index(True)], twin[learns.index(True) :]


def bytes_a_row(module: nn.Module, row: Tensor) -> int:
    """What the backward pass keeps for each more row like this [1, inputs] one."""

    def kept(rows: int) -> int:
        sizes = []

        def note(tensor: Tensor) -> None:
            sizes.append(tensor.numel() * tensor.element_size())

        with torch.autograd.graph.saved_tensors_hooks(note, lambda _: row):
            module(row.repeat(rows, 1).requires_grad_())
        return sum(sizes)

    with gradients_allowed(), evaluating(module):
        return (kept(4) - kept(2)) // 2
