"""Batches sized to a GPU's memory."""

from anympe_lightning.students.layers import bytes_a_row
from anympe_lightning.students.student import Student

MEMORY_SHARE = 0.5


def rows_that_fit(student: Student, most: int) -> int:
    """A power of two, up to `most`, that a step on the student's GPU has the memory for."""
    if student.device.type != "cuda":
        return most
    return rows_within(student, most, student.objective.graphs.free_bytes(student.device))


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
