"""Replay a step on the GPU as one launch, captured once for all batches of a shape.

A graph works on fixed addresses. So each has a home for every tensor that differs from batch to
batch, and a batch's tensors move in for as long as it runs.
"""

import gc
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

WARM_UP_STEPS = 2  # they create cuBLAS's workspace and the like
WORTH_CAPTURING = 20  # steps asked for so far
MOST_GRAPHS = 8

Step = Callable[[], None]


def capture(step: Step, device: torch.device, shared: dict[str, Any] | None = None) -> Step:
    """Graphs with one `shared` use the same memory for their temporaries, and so run in turn."""
    shared = {} if shared is None else shared
    if not shared:
        shared.update(stream=torch.cuda.Stream(device), pool=torch.cuda.graph_pool_handle())
    graph, side = torch.cuda.CUDAGraph(), shared["stream"]
    with torch.cuda.device(device):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UP_STEPS):
                step()
        torch.cuda.current_stream().wait_stream(side)
        torch.clear_autocast_cache()  # or the graph would read casts that it does not own
        gc.collect()  # freeing an old graph during a capture would spoil it
        # thread_local, so that NCCL's watchdog may go on
        with torch.cuda.graph(graph, **shared, capture_error_mode="thread_local"):
            step()
    return graph.replay


def can_capture(device: torch.device) -> bool:
    return device.type == "cuda"


class _Graph(NamedTuple):
    replay: Step
    homes: list[Tensor]
    step: Step  # keeps alive the constants that the graph reads


class Graphs:
    """Those of one student, on one device."""

    _free_bytes: int | None = None

    def __init__(self, enabled: bool = True) -> None:
        self.enabled, self._lock = enabled, threading.Lock()
        self._graphs: dict[Hashable, _Graph] = {}
        self._asked: Counter[Hashable] = Counter()
        self._shared: dict[str, Any] = {}

    def free_bytes(self, device: torch.device) -> int:
        """As when first asked: the graphs' own memory looks free, and a steady figure keeps shapes."""
        if self._free_bytes is None:
            unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            self._free_bytes = torch.cuda.mem_get_info(device)[0] + unused
        return self._free_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return Graphs, (self.enabled,)

    @contextmanager
    def replaying(
        self, step: Step, state: Sequence[Tensor], count: int, constants: Hashable
    ) -> Iterator[Step]:
        """Inside, call the result in place of `step`.

        Args:
            step: works in place, and never reads a tensor on the host.
            state: every tensor that it touches, but for the model's own and its temporaries.
            count: how many steps or rounds it will do in all.
            constants: all else that decides what it does.
        """
        device = state[0].device
        if not (self.enabled and can_capture(device)):
            yield step
            return
        state = list({id(tensor): tensor for tensor in state}.values())
        layout = tuple(
            (t.shape, t.stride(), t.dtype, t.requires_grad, t.is_inference()) for t in state
        )
        key = constants, layout, torch.is_autocast_enabled(device.type)
        with self._lock:
            self._asked[key] += count
            if self._asked[key] < WORTH_CAPTURING:
                yield step
                return
            graph = self._graphs.pop(key, None) or _captured(step, state, self._shared)
            self._graphs[key] = graph
            if len(self._graphs) > MOST_GRAPHS:
                del self._asked[oldest := next(iter(self._graphs))], self._graphs[oldest]
            with _moved_in(state, graph.homes) as own:
                yield graph.replay
                for tensor, home in zip(own, graph.homes, strict=True):
                    tensor.copy_(home)


def _captured(step: Step, state: list[Tensor], shared: dict[str, Any]) -> _Graph:
    homes = [torch.empty_like(tensor.data) for tensor in state]
    with _moved_in(state, homes):
        return _Graph(capture(step, state[0].device, shared), homes, step)


@contextmanager
def _moved_in(state: list[Tensor], homes: list[Tensor]) -> Iterator[list[Tensor]]:
    """Gives the tensors' own memory, which they return to afterwards."""
    own = [tensor.data for tensor in state]
    try:
        for tensor, home in zip(state, homes, strict=True):
            tensor.data = home.copy_(tensor.data)
        yield own
    finally:
        for tensor, memory in zip(state, own, strict=True):
            tensor.data = memory


def tensors_of(*holders: object) -> list[Tensor]:
    """The tensors among these objects' own attributes."""
    values = (value for holder in holders if holder for value in vars(holder).values())
    return [value for value in values if isinstance(value, Tensor)]
