"""Any torch module that gives a relaxed score, as a model."""

import copy
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from anympe_lightning.config.classes import find_class, path_of
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import one_hot
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.autoregressive import conditionals
from anympe_lightning.models.autoregressive.beam import Autoregressive
from anympe_lightning.models.base import Model
from anympe_lightning.models.constant import Constant
from anympe_lightning.models.relaxation import Relaxation
from anympe_lightning.runtime.compiled import Array

CHUNK = 4096
GIBBS_SWEEPS = 20


class ModuleModel(Model):
    """A torch module of your own as a model. Make one with `from_class`.

    The module has `state_counts`, and one or both of these methods:

    - `relaxed_score(probabilities [rows, total states]) -> [rows]`;
    - `conditional(variable, previous [rows, states], cache) -> (logits [rows, states], cache)`,
      which makes it autoregressive. See docs/extending.md.

    It may also have `variable_names`, `state_labels` and `sample(count) -> [count, variables]`.

    Example:
        >>> class LikesOnes(torch.nn.Module):
        ...     state_counts = [2, 2]
        ...
        ...     def relaxed_score(self, probabilities):
        ...         return probabilities[:, 1::2].sum(1)
        >>> ModuleModel.from_class(LikesOnes).log_score([[0, 1], [1, 1]])
        array([1., 2.])
    """

    kind = "module"

    def __init__(self, module: Any, variables: Variables, recipe: dict[str, Any]) -> None:
        self.module, self.variables = module.eval().requires_grad_(False), variables
        self._recipe = recipe

    @classmethod
    def from_class(
        cls,
        class_path: str | type[nn.Module],
        init_args: dict[str, Any] | None = None,
        weights: dict[str, Tensor] | None = None,
    ) -> Self:
        """Build the module, in a way that a checkpoint can repeat.

        Args:
            class_path: the module's class, or its dotted path.
            init_args: keywords for the class, as plain numbers, texts, lists and dicts.
            weights: a `state_dict` to load.
        """
        kind = find_class(class_path, nn.Module) if isinstance(class_path, str) else class_path
        class_path, init_args = (
            class_path if isinstance(class_path, str) else path_of(kind),
            init_args or {},
        )
        try:
            if not (hasattr(kind, "relaxed_score") or hasattr(kind, "conditional")):
                raise TypeError("expected a torch.nn.Module with relaxed_score or conditional")
            with torch.random.fork_rng(devices=[]):  # every rank and run must build the same model
                torch.default_generator.manual_seed(0)
                module: Any = kind(**init_args)
            if any(
                w.dtype in (torch.bfloat16, torch.float16) for w in module.state_dict().values()
            ):
                module.float()  # which holds every such number exactly
            if weights is not None:
                module.load_state_dict(weights)
            names, labels = (
                getattr(module, key, None) for key in ("variable_names", "state_labels")
            )
            variables = Variables(module.state_counts, names, labels)
            points = torch.full((3, variables.total_states), 0.5)
            shape = tuple(_relaxed_score(module.eval(), variables, points).shape)
            if hasattr(module, "conditional"):
                conditionals.log_conditionals(module, variables, points)
        except (ImportError, AttributeError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"cannot make a model of {class_path}: {error}") from None
        if shape != (3,):
            raise InputError(
                f"{class_path}: expected one relaxed score a row, found the shape {shape}"
            )
        return cls(module, variables, {"class_path": class_path, "init_args": init_args})

    @cached_property
    def autoregressive(self) -> Autoregressive | None:
        has_conditionals = hasattr(self.module, "conditional")
        return Autoregressive(self.module, self.variables) if has_conditionals else None

    @cached_property
    def _exact(self) -> "ModuleRelaxation":
        return self.relaxation().double()

    def _log_score(self, rows: Array) -> Array:
        if (rows < 0).any():
            column = self.variables.names[np.argwhere(rows < 0)[0, 1]]
            raise InputError(f"a {self.kind} cannot sum variables out, and {column} has no value")
        parts = torch.tensor(rows).long().split(CHUNK)
        return torch.cat([self._exact.log_score(part) for part in parts]).numpy()

    def sample(self, count: int, seed: int = 0) -> Array:
        if hasattr(self.module, "sample") or self.autoregressive:
            chain_rule = partial(conditionals.sample, self.module, self.variables)
            draw = getattr(self.module, "sample", None)
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                torch.default_generator.manual_seed(
                    int(np.random.default_rng(seed).integers(2**31))
                )
                parts = [min(CHUNK, count - start) for start in range(0, max(count, 1), CHUNK)]
                rows = draw(count) if draw else torch.cat(list(map(chain_rule, parts)))
                return np.asarray(rows).astype(np.int16)
        rng, sizes = np.random.default_rng(seed), self.variables.sizes
        rows = rng.integers(sizes, size=(count, len(sizes)), dtype=np.int16)
        for variable in np.tile(np.arange(len(sizes)), GIBBS_SWEEPS):
            scores = rng.gumbel(size=(sizes[variable], count))
            for state in range(sizes[variable]):
                rows[:, variable] = state
                scores[state] += self._log_score(rows)
            rows[:, variable] = scores.argmax(0)
        return rows

    def relaxation(self) -> "ModuleRelaxation":
        with torch.inference_mode(False):
            return ModuleRelaxation(copy.deepcopy(self.module), self.variables)

    def _parameters(self) -> dict[str, Any]:
        weights = {
            f"weights.{name}": value.numpy() for name, value in self.module.state_dict().items()
        }
        return {**self._recipe, **weights}

    @classmethod
    def _restore(cls, variables: Variables, parameters: dict[str, Any]) -> Self:
        class_path = parameters["class_path"]
        if not find_class(class_path, nn.Module, may_import=False):  # a checkpoint may not run code
            raise InputError(
                f"its model is the class {class_path}. If you trust that code, pass "
                f"--model_class.class_path {class_path}, or in Python import it first"
            )
        return cls.from_class(class_path, parameters["init_args"], stored_weights(parameters))


def _relaxed_score(module: Any, variables: Variables, probabilities: Tensor) -> Tensor:
    if hasattr(module, "relaxed_score"):
        return module.relaxed_score(probabilities)
    return conditionals.relaxed_score(module, variables, probabilities)


def stored_weights(parameters: dict[str, Any]) -> dict[str, Tensor]:
    return {
        name.removeprefix("weights."): torch.from_numpy(value)
        for name, value in parameters.items()
        if name.startswith("weights.")
    }


class ModuleRelaxation(Relaxation):
    """Scores have the module's precision; `ModuleModel` rescores final answers in float64."""

    owners: Tensor
    states: Tensor  # as floats, so that their type follows the module's

    def __init__(self, module: Any, variables: Variables) -> None:
        super().__init__()
        self.module, self.variables = Constant(module), variables
        self.keep(owners=variables.owners, states=variables.states.astype(np.float32))

    def value_and_gradient(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        with torch.inference_mode(False), torch.enable_grad():
            point = probabilities.detach().clone().requires_grad_()
            value = self._score(point)
            return value.detach().double(), torch.autograd.grad(value.sum(), point)[0]

    @torch.no_grad()
    def log_score(self, rows: Tensor) -> Tensor:
        return self._score(one_hot(rows, self.owners, self.states).to(self.states.dtype)).double()

    def _score(self, probabilities: Tensor) -> Tensor:
        with torch.autocast("cuda" if probabilities.is_cuda else "cpu", enabled=False):
            return _relaxed_score(self.module.held, self.variables, probabilities)
