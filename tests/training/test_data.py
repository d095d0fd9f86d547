from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given

from anympe_lightning.core.variables import Variables
from anympe_lightning.training.data import QueryDataModule
from anympe_lightning.training.labels import LabelDatabase
from anympe_lightning.training.packing import pack, unpack
from tests.properties import seeds
from tests.truth import grid


def unknown_cells(**settings):
    data = QueryDataModule(grid(5), samples=300, seed=1, **settings)
    unknown = data.training_batch(np.arange(300)).evidence.numpy() < 0
    assert ((data.training_batch(np.array([7, 3])).evidence.numpy() < 0) == unknown[[7, 3]]).all()
    return unknown


def test_masks_have_one_ratio_a_range_or_a_fixed_partition():
    fixed = unknown_cells(query_ratio=0.4)
    assert set(fixed.sum(1)) == {10}
    assert np.abs(fixed.mean(0) - 0.4).max() < 0.1
    assert set(unknown_cells(query_ratio=[0.2, 0.4]).sum(1)) == set(range(5, 11))
    assert set(np.nonzero(unknown_cells(query_variables=["x3", "X9"]))[1]) == {3, 9}


@pytest.mark.parametrize("ranks", [1, 3, 7])
def test_ranks_cover_every_query_in_equal_steps(ranks):
    data = QueryDataModule(grid(3), samples=50, held_out_samples=9, batch_size=4)
    ids, shapes, held_out = [], set(), 0
    for rank in range(ranks):
        data.trainer = SimpleNamespace(global_rank=rank, world_size=ranks)
        batches, held = list(data.train_dataloader()), data.val_dataloader()
        ids += [int(i) for batch in batches for i in batch.ids]
        shapes.add((len(held), *(len(batch.ids) for batch in batches)))
        held_out += sum(len(batch.evidence) for batch in held)
    assert (set(ids), len(shapes), held_out) == (set(range(50)), 1, 9)


@given(seed=seeds)
def test_packing_loses_nothing(seed):
    rng = np.random.default_rng(seed)
    largest, width = int(rng.choice([1, 2, 7, 8, 300])), int(rng.integers(1, 20))
    rows = torch.tensor(rng.integers(largest + 1, size=(5, width)))
    assert torch.equal(unpack(pack(rows, largest), width), rows)


@given(seed=seeds)
def test_the_database_keeps_the_best_row_of_a_repeated_id(seed):
    rng, database, kept = np.random.default_rng(seed), LabelDatabase(Variables([5] * 3), 6), {}
    for _ in range(4):
        ids, rows = rng.integers(6, size=8), rng.integers(5, size=(8, 3))
        scores = rng.normal(size=8)
        database.store(*map(torch.tensor, (ids, rows, scores)))
        for place in scores.argsort():
            kept[ids[place]] = scores[place], rows[place].tolist()
    for name, (score, row) in kept.items():
        assert database.log_score[name] == score
        assert unpack(database.labels, 3)[name].tolist() == row


@pytest.mark.parametrize("ranks", [1, 4, 8])
def test_more_devices_take_no_fewer_steps(ranks):
    data, module = QueryDataModule(grid(2)), SimpleNamespace(device=SimpleNamespace(type="cpu"))
    data.trainer = SimpleNamespace(global_rank=0, world_size=ranks, lightning_module=module)
    assert len(data.train_dataloader()) == 32
