"""A model as torch sees it: scores and gradients on any device."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array


class Relaxation(nn.Module, ABC):
    """Shapes: `probabilities` is [rows, total states]; `rows` is [rows, variables]."""

    row_bytes = 2**16  # roughly the device memory that one row's value and gradient take

    def forward(self, probabilities: Tensor) -> Tensor:
        """The relaxed log score of each row, differentiable once."""
        return _WithKnownGradient.apply(probabilities, self.value_and_gradient)

    @abstractmethod
    def value_and_gradient(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        """The relaxed log score and its gradient, outside autograd."""

    @abstractmethod
    def log_score(self, rows: Tensor) -> Tensor:
        """The exact float64 log score of complete rows."""

    def quick_score(self, rows: Tensor) -> Tensor:
        """`log_score` for comparing answers. On a GPU, where float64 is slow, it may be rounded."""
        return self.log_score(rows)

    def state_scores(self, probabilities: Tensor) -> Tensor:
        """The relaxed score if one variable took each state, up to a constant a variable."""
        return self.value_and_gradient(probabilities)[1]

    def keep(self, **arrays: Array) -> None:
        """Hold arrays on the module's device but out of its state: checkpoints store the model."""
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array), persistent=False)


class CpuKernels(Protocol):
    """What a model with compiled kernels offers to its torch form."""

    variables: Variables

    def _log_score(self, rows: Array) -> Array: ...

    def value_and_gradient(self, probabilities: Array) -> tuple[Array, Array]: ...


class TwoPathRelaxation(Relaxation):
    """Numba kernels for CPU tensors, and layered torch operations for any device.

    The layered gradient is computed in float32, unless it is given float64.
    """

    def __init__(self, kernels: CpuKernels) -> None:
        super().__init__()
        self._kernels = kernels

    def value_and_gradient(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = probabilities.detach()
        if not probabilities.is_cpu:
            return self.layered_value_and_gradient(probabilities)
        value, gradient = self._kernels.value_and_gradient(probabilities.contiguous().numpy())
        return torch.from_numpy(value), torch.from_numpy(gradient)

    def log_score(self, rows: Tensor) -> Tensor:
        if not rows.is_cpu:
            return self.layered_log_score(rows)
        return torch.from_numpy(self._kernels._log_score(rows.short().contiguous().numpy()))

    def quick_score(self, rows: Tensor) -> Tensor:
        if rows.is_cpu:
            return self.log_score(rows)
        return self.layered_log_score(rows, torch.float32).double()

    @abstractmethod
    def layered_value_and_gradient(self, probabilities: Tensor) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def layered_log_score(self, rows: Tensor, dtype: torch.dtype = torch.float64) -> Tensor: ...


def by_state(probabilities: Tensor) -> Tensor:
    """As [total states, rows], in float32 or wider."""
    return probabilities.T.to(torch.promote_types(probabilities.dtype, torch.float32)).contiguous()


class _WithKnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, probabilities: Tensor, evaluate: Any) -> Tensor:
        value, gradient = evaluate(probabilities)
        ctx.save_for_backward(gradient)
        return value

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        (gradient,) = ctx.saved_tensors
        return gradient * upstream[0][:, None].to(gradient.dtype), None
