"""On the meta device a stray CPU tensor, or any read of a value by the host, raises."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.utils._pytree import tree_leaves

from anympe_lightning import Guide
from anympe_lightning.config.merging import file_layer
from anympe_lightning.config.settings import ItselfSettings, PerQuerySettings, StudentSettings
from anympe_lightning.core.variables import Variables
from anympe_lightning.runs.configure import configure
from anympe_lightning.students import itself
from anympe_lightning.students.devices import rows_within
from anympe_lightning.students.itself import TunedNetwork
from anympe_lightning.students.layers import bytes_a_row
from anympe_lightning.students.student import Student
from anympe_lightning.training.labels import LabelDatabase
from anympe_lightning.training.packing import packed_width, unpack
from tests.models.test_neural_models import random_made
from tests.students.replay import Recording, act_as_a_gpu, counted_captures
from tests.students.toy_network import Backwards
from tests.training.runs import KNOWN, fit_words, stored
from tests.truth import grid, random_circuit, random_hidden_trees, random_network


@pytest.mark.parametrize(
    "known", [random_circuit(0), random_network(0), random_hidden_trees(0), random_made([2] * 4)]
)
@pytest.mark.parametrize("gradient", ["best_reply", "paper"])
def test_under_the_a40_preset_a_perceptrons_guide_step_never_waits_or_needs_float64_gradients(
    known, gradient, monkeypatch
):
    adam = torch.optim.Adam  # its fused form has no meta kernel
    monkeypatch.setattr(itself, "ready_adam", lambda layers, rate: adam(layers.parameters(), rate))
    polish = file_layer("configs/hardware/a40.yaml").values["training"]["polish"]
    shape = {"hidden": [8], "feature_rounds": 1, "output_rounds": 1, "batch_norm": True}
    teaching = {"teacher": {"steps": 2, "gradient": gradient}, "per_query": {"steps": 2}}
    guide = Guide(known.model, polish=polish, **shape, **teaching).to("meta")
    guide.trainer = SimpleNamespace(
        train_dataloader=SimpleNamespace(dataset=range(9)), current_epoch=0
    )
    guide.log = lambda *_, **__: None
    ids, evidence = torch.arange(4, device="meta"), torch.tensor(known.queries(4), device="meta")
    guide.mean_loss(guide.lesson((ids, evidence))).backward()
    assert all(weight.grad.is_meta for weight in guide.parameters())
    assert guide.database.log_score.dtype == torch.float64

    point = torch.empty(37, known.model.variables.total_states, device="meta")
    with Recording() as recording:
        guide.student.objective.relaxation.value_and_gradient(point)
    made = [part for *_, result in recording.operations for part in tree_leaves(result)]
    made = filter(torch.is_tensor, made)
    assert all(
        part.shape == (37,) for part in made if part.dtype == torch.float64 and 37 in part.shape
    )


@pytest.mark.parametrize("known", [random_circuit(1, zeros=0), random_network(1, zeros=0)])
@pytest.mark.parametrize("gradient", ["best_reply", "paper"])
def test_a_graph_captured_on_one_batch_tunes_the_next_exactly(known, gradient, monkeypatch):
    def tuned(student):
        found = []
        for seed in range(4):
            batch = student.batch(torch.tensor(known.queries(20, seed)))
            tuning = TunedNetwork(student, batch, student.features(batch), settings)
            found += [tuning.run().rows, tuning.logits]
            student.layers[-1].bias.data += 0.1  # as training would
        return found

    act_as_a_gpu(monkeypatch)
    captured, settings = counted_captures(monkeypatch), ItselfSettings(20, gradient=gradient)
    plain, graphed = (Student(known.model, StudentSettings([8], batch_norm=True)) for _ in "12")
    plain.heed(PerQuerySettings(cuda_graph=False))
    torch.testing.assert_close(tuned(graphed), tuned(plain), rtol=0, atol=0)
    assert len(captured) == 3


def test_batches_shrink_with_the_memory_and_the_model():
    small, large = (Student(grid(side), StudentSettings()) for side in (5, 30))
    assert (
        rows_within(small, 8192, 2**35)
        == 8192
        > rows_within(large, 8192, 2**32)
        > rows_within(large, 8192, 2**29)
    )
    assert rows_within(large, 8192, 0) == 1


def test_the_memory_estimate_follows_any_network():
    def student(tokens):
        return Student(
            grid(3), StudentSettings(), network=partial(Backwards, width=64, tokens=tokens)
        )

    assert rows_within(student(4), 8192, 2**30) >= 8 * rows_within(student(256), 8192, 2**30)
    layers = torch.nn.Sequential(torch.nn.Linear(10, 100), torch.nn.Tanh())
    assert bytes_a_row(layers, torch.zeros(1, 10)) == 4 * (10 + 100)


def test_mixed_precision_still_learns_and_keeps_exact_scores(run, tmp_path):
    losses = {}
    for precision in ("32-true", "bf16-mixed"):
        flags = (
            "--trainer.precision",
            precision,
            "--training.polish",
            "none",
            "--data.batch_size",
            "null",
        )
        run(*fit_words(tmp_path, precision), *flags, "--training.teacher.steps", 30)
        state = stored(tmp_path / precision)["state_dict"]
        labels = unpack(state["database.labels"], 7).numpy()
        assert state["database.log_score"].numpy() == pytest.approx(KNOWN.model.log_score(labels))
        losses[precision] = state["database.log_score"].mean().item()
    assert losses["bf16-mixed"] == pytest.approx(losses["32-true"], abs=0.1)


def test_a_million_labels_of_ad_fit_in_a_gigabyte():
    database = LabelDatabase(Variables([2] * 1556), 1000)
    labels = sum(buffer.nbytes for buffer in database.state_dict().values())
    assert 1000 * (labels + 1000 * packed_width(1556, 2)) < 0.6e9


def test_the_hardware_presets_stack(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS_PER_NODE", "4")
    monkeypatch.setenv("SLURM_NNODES", "3")
    names = "guide", "hardware/a40", "hardware/all_gpus", "hardware/slurm"
    trainer = configure([file_layer(f"configs/{name}.yaml") for name in names], None)[
        0
    ].config.trainer
    assert (trainer["accelerator"], trainer["devices"], trainer["num_nodes"]) == ("cuda", 4, 3)
