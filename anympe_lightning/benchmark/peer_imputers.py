"""The imputers that ours is compared with.

Each fills [rows, columns] floats with NaN in the holes. `sizes` has each column's number of labels,
whose indices it holds, or 0 for a column of numbers.
"""

from collections.abc import Callable

import numpy as np
from sklearn import ensemble
from sklearn.impute import KNNImputer

from anympe_lightning.runtime.compiled import Array

FOREST_ROUNDS, FOREST_TREES, NEIGHBOURS, BOOSTED_LABELS = 3, 50, 10, 255


def mode_or_mean(table: Array, sizes: Array, seed: int) -> Array:
    typical = [
        np.bincount(column[~np.isnan(column)].astype(int)).argmax() if size else np.nanmean(column)
        for column, size in zip(table.T, sizes, strict=True)
    ]
    return np.where(np.isnan(table), typical, table)


def miss_forest(table: Array, sizes: Array, seed: int) -> Array:
    """Stekhoven and Bühlmann's: a random forest refills each column in turn, the fullest first."""
    holes, filled = np.isnan(table), mode_or_mean(table, sizes, seed)
    owners = np.arange(len(sizes)).repeat(sizes.clip(1))
    for column in np.tile(np.argsort(holes.sum(0), kind="stable"), FOREST_ROUNDS):
        if (asked := holes[:, column]).any():
            kind = (
                ensemble.RandomForestClassifier if sizes[column] else ensemble.RandomForestRegressor
            )
            forest = kind(FOREST_TREES, max_features="sqrt", random_state=seed)
            others = _one_hot(filled, sizes)[:, owners != column]
            forest.fit(others[~asked], table[~asked, column])
            filled[asked, column] = forest.predict(others[asked])
    return filled


def nearest_neighbours(table: Array, sizes: Array, seed: int) -> Array:
    centre = np.where(sizes, 0, np.nanmean(table, 0))
    scale = np.where(sizes, 1, np.nanstd(table, 0))
    imputer = KNNImputer(n_neighbors=NEIGHBOURS, weights="distance")
    encoded = imputer.fit_transform(_one_hot((table - centre) / scale, sizes))
    parts = zip(np.split(encoded, np.cumsum(sizes.clip(1))[:-1], 1), sizes, strict=True)
    return (
        np.transpose([part.argmax(1) if size else part[:, 0] for part, size in parts]) * scale
        + centre
    )


def boosted_trees(table: Array, sizes: Array, seed: int) -> Array:
    """A model for each column. These trees take holes as they are, so one round does."""
    holes, filled = np.isnan(table), mode_or_mean(table, sizes, seed)
    for column, size in enumerate(sizes):
        asked, others = holes[:, column], np.delete(table, column, 1)
        if asked.any() and size != 1:
            own = ensemble.HistGradientBoostingClassifier
            kind = own if size else ensemble.HistGradientBoostingRegressor
            is_label = np.delete((sizes > 0) & (sizes <= BOOSTED_LABELS), column)
            trees = kind(
                max_iter=50,
                max_leaf_nodes=15,
                l2_regularization=1.0,
                categorical_features=is_label,
                early_stopping=False,
                random_state=seed,
            )
            trees.fit(others[~asked], table[~asked, column])
            filled[asked, column] = trees.predict(others[asked])
    return filled


def _one_hot(table: Array, sizes: Array) -> Array:
    parts = [
        np.where(np.isnan(column), np.nan, column == np.arange(size)) if size else column
        for column, size in zip(table.T[..., None], sizes, strict=True)
    ]
    return np.hstack(parts).astype(np.float32)


PEERS: dict[str, Callable[[Array, Array, int], Array]] = {
    "MissForest": miss_forest,
    "KNN": nearest_neighbours,
    "boosted": boosted_trees,
    "mode or mean": mode_or_mean,
}
