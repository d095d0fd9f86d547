"""A model as tensors and plain values, which a checkpoint can hold and `weights_only` can load."""

from typing import Any

import numpy as np
import torch

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.autoregressive.made import Made
from anympe_lightning.models.base import Model
from anympe_lightning.models.circuit.model import Circuit
from anympe_lightning.models.cutset import CutsetNetwork
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.models.hidden_trees.model import HiddenTrees
from anympe_lightning.models.torch_module import ModuleModel

_KINDS: dict[str, type[Model]] = {
    kind.kind: kind
    for kind in (Circuit, CutsetNetwork, FactorNetwork, HiddenTrees, Made, ModuleModel)
}


def store_model(model: Model) -> dict[str, Any]:
    parameters = {
        name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value
        for name, value in model._parameters().items()
    }
    return {
        "kind": model.kind,
        "variables": model.variables.stored(),
        "parameters": parameters,
        "fingerprint": model.fingerprint,
    }


def restore_model(stored: dict[str, Any]) -> Model:
    parameters = {
        name: value.numpy() if isinstance(value, torch.Tensor) else value
        for name, value in stored["parameters"].items()
    }
    if stored["kind"] not in _KINDS:
        raise InputError(f"its model is a {stored['kind']}, which only your code can make; pass it")
    model = _KINDS[stored["kind"]]._restore(Variables.restored(stored["variables"]), parameters)
    if model.fingerprint != stored["fingerprint"]:
        raise InputError("the model in it is damaged: its checksum does not match")
    return model
