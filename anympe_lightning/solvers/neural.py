"""The methods that use a student: one pass, ITSELF, and per-query ITSELF."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from anympe_lightning.config.settings import StudentSettings
from anympe_lightning.core.answers import Answers
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import each_thread_starting, run_each
from anympe_lightning.solvers.options import Options, require_no_sums, scored
from anympe_lightning.students.devices import rows_that_fit
from anympe_lightning.students.itself import anneal_logits
from anympe_lightning.students.kinds import tuning
from anympe_lightning.students.layers import evaluating, gradients_allowed
from anympe_lightning.students.objective import BestAnswers, QueryBatch
from anympe_lightning.students.student import Student

CPU_GROUP = 128

Stage = Callable[[Student, QueryBatch], torch.Tensor]


def single_pass(model: Model, evidence: Array, options: Options) -> Answers:
    return _in_groups(lambda student, batch: student.answer(batch), model, evidence, options)


def itself(model: Model, evidence: Array, options: Options) -> Answers:
    def stage(student: Student, batch: QueryBatch) -> torch.Tensor:
        return tuning(student, batch, options.itself, options.seed).run().rows

    return _in_groups(stage, model, evidence, options)


def itself_per_query(model: Model, evidence: Array, options: Options) -> Answers:
    def stage(student: Student, batch: QueryBatch) -> torch.Tensor:
        logits = student.conclude(batch, student(student.features(batch)))
        rounds = student.rounds(batch, logits)
        return anneal_logits(rounds, BestAnswers(batch, logits), options.per_query).rows

    return _in_groups(stage, model, evidence, options)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Torch's rounding depends on its thread count, so each piece of work gets one pool thread."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with each_thread_starting(lambda: torch.set_num_threads(1)):
            yield
    finally:
        torch.set_num_threads(threads)


def _in_groups(stage: Stage, model: Model, evidence: Array, options: Options) -> Answers:
    if not model.circuit:
        require_no_sums(evidence, "a student")
    with gradients_allowed():
        student = options.student or Student(model, StudentSettings(), options.seed)
    student.heed(options.itself, options.per_query)
    on_cpu = student.device.type == "cpu"
    size = options.itself.group_size or (
        CPU_GROUP if on_cpu else rows_that_fit(student, len(evidence))
    )

    def answer(start: int) -> Array:
        with (
            gradients_allowed(),
            torch.no_grad(),
            torch.autocast(student.device.type, enabled=False),
        ):
            batch = student.batch(torch.tensor(evidence[start : start + size]))
            return stage(student, batch).short().cpu().numpy()

    starts = range(0, len(evidence), size)
    with one_torch_thread(), evaluating(student):
        groups = run_each(answer, starts) if on_cpu else list(map(answer, starts))
        return scored(model, evidence, np.concatenate(groups))
