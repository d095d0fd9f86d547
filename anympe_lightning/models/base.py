"""What every probabilistic model offers."""

import hashlib
import json
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import numpy.typing as npt

from anympe_lightning.core.queries import as_rows
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array

if TYPE_CHECKING:
    from anympe_lightning.models.circuit.model import Circuit
    from anympe_lightning.models.factor.model import FactorNetwork
    from anympe_lightning.models.relaxation import Relaxation


class Model(ABC):
    """Exact scores, a relaxed score with its gradient, and samples."""

    kind: ClassVar[str]
    variables: Variables

    def log_score(self, rows: npt.ArrayLike) -> Array:
        """The exact float64 log value of each row. Unknown cells are summed out where possible."""
        return self._log_score(as_rows(rows, self.variables))

    @abstractmethod
    def _log_score(self, rows: Array) -> Array: ...

    @abstractmethod
    def sample(self, count: int, seed: int = 0) -> Array:
        """[count, variables] rows drawn from the model."""

    @abstractmethod
    def relaxation(self) -> "Relaxation":
        """A new torch module that gives the relaxed log score at per-state probabilities."""

    @abstractmethod
    def _parameters(self) -> dict[str, Any]:
        """Arrays and JSON values from which `_restore` rebuilds the model."""

    @classmethod
    @abstractmethod
    def _restore(cls, variables: Variables, parameters: dict[str, Any]) -> Self: ...

    @property
    def circuit(self) -> "Circuit | None":
        """The circuit form, for solvers that need marginals; None if the model has none."""
        return None

    @property
    def factors(self) -> "FactorNetwork | None":
        """The factor form, for solvers that need tables; None if the model has none."""
        return None

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two models only if their variables and parameters are."""
        digest = hashlib.sha256(json.dumps([self.kind, self.variables.state()]).encode())
        for name, value in sorted(self._parameters().items()):
            plain = value.tobytes() if isinstance(value, np.ndarray) else json.dumps(value).encode()
            digest.update(name.encode() + plain)
        return digest.hexdigest()


def mean_coupling(state_scores: Array, variables: Variables) -> float:
    """The typical spread of a variable's log odds over rows of per-state scores."""
    odds = state_scores - state_scores[:, variables.offsets[variables.owners]]
    spread = odds.astype(float).std(0)
    coupled = spread[spread > 1e-3]
    return float(f"{np.median(coupled):.2g}") if len(coupled) else 1.0
