"""What differs on a GPU: replayed CUDA graphs, and batches sized to its memory."""

from collections.abc import Callable

import torch

from anympe_lightning.students.layers import bytes_a_row
from anympe_lightning.students.student import Student

WARM_UP_STEPS = 3
WORTH_CAPTURING = 20  # steps
MEMORY_SHARE = 0.5


def repeatable_step(
    step: Callable[[], None], device: torch.device, count: int, capture: bool
) -> Callable[[], None]:
    """`step` must work in place on fixed tensors. On CUDA it becomes one graph launch a call."""
    if not capture or device.type != "cuda" or count < WORTH_CAPTURING:
        return step
    graph, side, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(device), 0

    def graphed() -> None:
        nonlocal calls
        calls += 1
        with torch.cuda.device(device):
            if calls <= WARM_UP_STEPS:  # these create the optimiser's state and cuBLAS's workspace
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    step()
                torch.cuda.current_stream().wait_stream(side)
                return
            if calls == WARM_UP_STEPS + 1:  # thread_local, so that NCCL's watchdog may go on
                with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                    step()
            graph.replay()

    return graphed


def rows_that_fit(student: Student, most: int) -> int:
    """A power of two, up to `most`, that a step on the student's GPU has the memory for."""
    if student.device.type != "cuda":
        return most
    unused = torch.cuda.memory_reserved(student.device) - torch.cuda.memory_allocated(
        student.device
    )
    return rows_within(student, most, torch.cuda.mem_get_info(student.device)[0] + unused)


def rows_within(student: Student, most: int, free_bytes: int) -> int:
    # What the backward pass keeps, its gradients, and what lives only in between.
    layers = 3 * bytes_a_row(student.layers, student.blank_inputs(1))
    objective = student.objective
    row_bytes = layers + 4 * 24 * objective.encoding.input_count + objective.relaxation.row_bytes
    # A tuned copy has weights, gradients and two moments.
    spare = MEMORY_SHARE * free_bytes - 16 * sum(
        weight.numel() for weight in student.layers.parameters()
    )
    return min(most, 1 << max(int(max(spare, 0) // row_bytes).bit_length() - 1, 0))
