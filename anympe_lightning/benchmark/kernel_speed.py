"""The relaxed score against NeuPI's, and an ITSELF step against the bare network's."""

import copy
import statistics
import time
from collections.abc import Callable

import torch

from anympe_lightning.config.settings import ItselfSettings, StudentSettings
from anympe_lightning.core.queries import hide_cells
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.models.base import Model
from anympe_lightning.students.graphs import capture
from anympe_lightning.students.itself import TunedNetwork, ready_adam
from anympe_lightning.students.student import Student


def median_ms(
    work: Callable[[], object], device: str, seconds: float = 1.0, calls: int = 10
) -> float:
    """The first call is a warm-up. A later one that alone outlasts `seconds` twice is the last."""
    times: list[float] = []
    while len(times) < calls or sum(times[1:]) < seconds:
        started = time.perf_counter()
        work()
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
        if len(times) > 1 and times[-1] > 2 * seconds:
            break
    return 1000 * statistics.median(times[1:])


def relaxed_ms(model: Model, rows: int, device: str, seconds: float = 1.0) -> float:
    objective = Student(model, StudentSettings([], feature_rounds=0)).objective.to(device)
    logits = torch.randn(rows, objective.encoding.logit_count, device=device)
    probabilities = objective.encoding.probabilities(logits)
    return median_ms(
        lambda: objective.relaxation.value_and_gradient(probabilities), device, seconds
    )


def neupi_ms(model_file: str, rows: int, device: str) -> float:
    from neupi.training.pm_ssl.pc.spn import SumProductNetwork
    from neupi.training.pm_ssl.pgm.mn import MarkovNetwork

    model = load_model(model_file)
    peer = (SumProductNetwork if model.circuit else MarkovNetwork)(model_file, device=device)
    point = torch.rand(rows, len(model.variables), device=device, requires_grad=True)
    return median_ms(lambda: torch.autograd.grad(peer(point).sum(), point), device)


def step_ms(
    model: Model, settings: StudentSettings, rows: int, device: str, seconds: float = 1.0
) -> tuple[float, float]:
    """An ITSELF step, and the same network's forward pass, backward pass and Adam step alone."""
    student = Student(model, settings).to(device)
    evidence = hide_cells(model.sample(rows), torch.arange(rows).numpy(), (0.5, 0.5), 0)
    batch = student.batch(torch.from_numpy(evidence))
    network = TunedNetwork(student, batch, student.features(batch), ItselfSettings())
    bare, target = copy.deepcopy(network.layers), torch.randn_like(network.logits)
    optimizer = ready_adam(bare, network.settings.learning_rate)

    def bare_step() -> None:
        optimizer.zero_grad()
        bare(network.inputs).backward(target)
        optimizer.step()

    bare_ms = median_ms(
        capture(bare_step, target.device) if target.is_cuda else bare_step, device, seconds
    )
    with network.stepping() as step:
        return median_ms(step, device, seconds), bare_ms
