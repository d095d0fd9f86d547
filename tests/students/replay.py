"""A CPU that behaves as a GPU does: torch operations only, and graphs with fixed addresses."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from anympe_lightning.students import graphs


class Recording(TorchDispatchMode):
    """Like a CUDA graph it replays operations on the memory that they first had, and no Python."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert operation not in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero)
        result = operation(*arguments, **(keywords or {}))
        if not operation.is_view:
            call = arguments, keywords or {}, result
            self.operations.append((operation, *tree_map_only(torch.Tensor, _memory, call)))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, arguments, keywords, result in self.operations:
            found = operation(*arguments, **keywords)
            for place, value in zip(tree_leaves(result), tree_leaves(found), strict=True):
                if isinstance(place, torch.Tensor) and place.data_ptr() != value.data_ptr():
                    place.copy_(value)


def _memory(tensor):
    return tensor.detach()


def act_as_a_gpu(monkeypatch):
    def capture(step, *_):
        step()
        with Recording() as recording:
            step()
        return recording.replay

    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    monkeypatch.setattr(graphs, "can_capture", lambda device: True)
    monkeypatch.setattr(graphs, "capture", capture)


def counted_captures(monkeypatch):
    """A list that gains an entry at each capture."""
    captured, capture = [], graphs.capture
    monkeypatch.setattr(graphs, "capture", lambda *given: captured.append(given) or capture(*given))
    return captured
