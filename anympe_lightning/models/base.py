"""What every probabilistic model offers."""

import hashlib
import json
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import numpy.typing as npt

from anympe_lightning.core.queries import as_rows, is_frame
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array

if TYPE_CHECKING:
    import pandas as pd

    from anympe_lightning.models.autoregressive.beam import Autoregressive
    from anympe_lightning.models.circuit.model import Circuit
    from anympe_lightning.models.factor.model import FactorNetwork
    from anympe_lightning.models.relaxation import Relaxation
    from anympe_lightning.models.scorers import Scorer


class Model(ABC):
    """A probabilistic model of discrete variables, from `learn`, `refine` or `load_model`.

    It gives exact scores and samples; `Predictor` completes rows under it.

    Attributes:
        variables: their `names`, their state counts (`sizes`) and the `labels` of their states.
        kind: "circuit", "mixture of hidden trees", "cutset network", "network", "MADE" or "module".

    Example:
        >>> import pandas as pd
        >>> from anympe_lightning import learn
        >>> model = learn("clt", pd.DataFrame({"rain": ["no", "yes"], "wet": [False, True]}))
        >>> model.kind, model.variables.names, model.variables.labels
        ('cutset network', ('rain', 'wet'), (('no', 'yes'), ('False', 'True')))
    """

    kind: ClassVar[str]
    variables: Variables

    def log_score(self, rows: "pd.DataFrame | npt.ArrayLike") -> Array:
        """The natural log of the model's value at each row, with unknown cells summed out.

        It is a log-probability for every model but a Markov network, which is not normalised.
        MADEs and modules cannot sum cells out.

        Args:
            rows: a frame of labels, or a [rows, variables] array of state indices with -1 or NaN
                for unknown. A frame's columns go by name. If every variable has one, the other
                columns are ignored; if not, absent variables are unknown and any other column
                is an error. The numbers of `pd.DataFrame(array)` are state indices, unless the
                model was learned from such a frame of numbers.

        Returns:
            [rows] exact float64 scores; -inf for a row that is impossible.

        Example:
            >>> import numpy as np, pandas as pd
            >>> from anympe_lightning import learn
            >>> days = pd.DataFrame({"rain": ["no", "no", "yes"], "wet": ["no", "yes", "yes"]})
            >>> model = learn("clt", days)
            >>> np.exp(model.log_score(days)).round(2).tolist()
            [0.3, 0.3, 0.27]
            >>> np.exp(model.log_score([[1, -1]])).round(2).tolist()  # Pr(rain = yes)
            [0.4]
        """
        if is_frame(rows):
            from anympe_lightning.core.frames import frame_states  # it imports pandas

            return self._log_score(frame_states(rows, self.variables))
        return self._log_score(as_rows(rows, self.variables))

    @abstractmethod
    def _log_score(self, rows: Array) -> Array: ...

    @abstractmethod
    def sample(self, count: int, seed: int = 0) -> Array:
        """Draw rows from the model.

        Args:
            count: how many.
            seed: the same seed gives the same rows.

        Returns:
            [count, variables] int16 state indices, which index `variables.labels`.

        Example:
            >>> from anympe_lightning import learn
            >>> learn("clt", [[0, 0, 1], [1, 1, 0]]).sample(5, seed=1).shape
            (5, 3)
        """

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

    @property
    def autoregressive(self) -> "Autoregressive | None":
        """The conditionals, for beam search; None if the model has none."""
        return None

    @cached_property
    def scorer(self) -> "Scorer":
        from anympe_lightning.models.scorers import RelaxationScorer  # it imports torch

        return RelaxationScorer(self.relaxation(), self.variables)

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
