"""A Gaussian over a table's numbers, for the straight-line relations that bins are too coarse for."""

from typing import NamedTuple, Self

import numpy as np

from anympe_lightning.runtime.compiled import Array

STEPS, MOST_ROWS, ENTRIES = 12, 4096, 2**22


class Gaussian(NamedTuple):
    mean: Array  # [columns]
    precision: Array  # [columns, columns]

    @classmethod
    def fit(cls, numbers: Array) -> Self:
        """By EM, on [rows, columns] with NaN in the holes."""
        numbers = numbers[:: len(numbers) // MOST_ROWS + 1]
        counts = (~np.isnan(numbers)).sum(0).clip(1)
        mean = np.nansum(numbers, 0) / counts
        variances = np.nansum((numbers - mean) ** 2, 0) / counts + 1e-12
        gaussian = cls(mean, np.diag(1 / variances))
        for _ in range(STEPS):
            filled, _, doubt = gaussian.given(numbers)
            centred = filled - filled.mean(0)
            scatter = centred.T @ centred + doubt + np.diag(variances)  # a row's worth of prior
            gaussian = cls(filled.mean(0), np.linalg.inv(scatter / (len(numbers) + 1)))
        return gaussian

    def given(self, numbers: Array) -> tuple[Array, Array, Array]:
        """Each cell's mean and standard deviation given its row, and the covariances' sum."""
        holes, width = np.isnan(numbers), len(self.mean)
        centred, variances = np.where(holes, 0, numbers - self.mean), np.zeros(numbers.shape)
        pull, counts, total = -centred @ self.precision, holes.sum(1), np.zeros(width**2)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, len(alike) * count**2 // ENTRIES + 1):
                columns = np.nonzero(holes[rows])[1].reshape(-1, count)
                cells, pairs = (
                    (rows[:, None], columns),
                    columns[..., None] * width + columns[:, None],
                )
                covariances = np.linalg.inv(self.precision.ravel()[pairs])
                centred[cells] = (covariances @ pull[cells][..., None])[..., 0]
                variances[cells] = np.diagonal(covariances, 0, 1, 2)
                total += np.bincount(pairs.ravel(), covariances.ravel(), width**2)
        return centred + self.mean, np.sqrt(variances.clip(0)), total.reshape(width, width)
