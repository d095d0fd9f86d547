"""Models × query ratios × methods × seeds, learning and training what they need."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from omegaconf import OmegaConf

from anympe_lightning.benchmark.cells import Cell, digest
from anympe_lightning.benchmark.config import BenchmarkConfig
from anympe_lightning.benchmark.models import dataset_of, model_file
from anympe_lightning.callbacks.run_files import last_checkpoint
from anympe_lightning.config.merging import Layer, file_layer
from anympe_lightning.core.answers import Answers
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import writing
from anympe_lightning.core.queries import hide_cells
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.tables.answer_files import write_batches
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.query_files import read_queries
from anympe_lightning.models.base import Model
from anympe_lightning.runs.configure import configure
from anympe_lightning.runs.fit import fit
from anympe_lightning.runs.modules import student_network
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.solvers.settings import solver_values
from anympe_lightning.students.checkpoint import read_checkpoint
from anympe_lightning.students.kinds import itself_curve, make_student

HELD_OUT_SEED = 2**48  # apart from any seed that training uses
FINISHED = "finished.json"
FOLDED_SAMPLES = 8000  # stand for the training rows of a model that has none


def method_cells(config: BenchmarkConfig, folder: Path) -> Iterator[Cell]:
    for name in config.only or config.models:
        for seed in dict.fromkeys([*config.seeds, *config.more_seeds.get(name, ())]):
            study = Study(config, folder, name, seed)
            for ratio in config.query_ratios:
                yield from study.cells(ratio)


_load = lru_cache(maxsize=2)(load_model)


@lru_cache(maxsize=1)
def _samples(file: str, one_chain: bool) -> Array:
    model = _load(file)
    if one_chain and model.factors:
        return model.factors.sample(FOLDED_SAMPLES, 0, one_chain=True)
    return model.sample(FOLDED_SAMPLES, 0)


def _alpha_setting(value: float) -> dict[str, Any]:
    return {"training": {"alpha": value}}


def _plain(settings: Any) -> Any:
    return OmegaConf.to_container(settings)


class Study:
    """One model under one seed."""

    def __init__(self, config: BenchmarkConfig, folder: Path, name: str, seed: int) -> None:
        self.config, self.folder, self.name, self.seed = config, folder, name, seed
        self.spec = config.models[name]
        self.dataset = dataset_of(name, self.spec)
        self.folds = len(config.seeds) if config.cross_validate else None
        self._preset = cache(file_layer)

    def cells(self, ratio: float) -> Iterator[Cell]:
        config, key = self.config, {"model": self.name, "ratio": ratio, "seed": self.seed}
        group = repr([self.name, self.seed, config.student_per_ratio and ratio])
        shared = [asdict(self.spec), config.queries, self.folds]
        if config.alpha.students:
            choice = self._alpha_cell(ratio)
            group = choice.group
            if self.seed == config.seeds[0] and (
                config.alpha.ratio is None or ratio == config.query_ratios[0]
            ):
                yield choice
        for label, spec in config.methods.items():
            student = spec.student and self._student_recipe(spec.student, ratio)
            recipe = [shared, spec.recipe(), student, config.hill_climb_seconds]
            yield Cell(
                "method",
                {**key, "method": label},
                recipe,
                group,
                partial(self._answer, label, ratio),
            )
        for name in config.curves.students:
            recipe = [shared, self._student_recipe(name, ratio), asdict(config.curves)]
            yield Cell(
                "curve", {**key, "student": name}, recipe, group, partial(self._curves, name, ratio)
            )

    def _answer(self, label: str, ratio: float) -> dict[str, Any]:
        spec, model, evidence = self.config.methods[label], self._model(), self._queries(ratio)
        options = replace(self._options(spec.student, ratio), **solver_values(spec))
        brief = replace(
            options, time_limit=spec.time_limit and 1e-3, itself=replace(options.itself, steps=1)
        )
        run_method(spec.method, model, evidence[:2], brief)  # start-up is not part of the time
        began = clock.now()
        answers = run_method(spec.method, model, evidence, options)
        result = {
            "seconds": (clock.now() - began) / len(evidence),
            "series": spec.series,
            "student": spec.student,
            "training_seconds": spec.student and self._training_seconds(spec.student, ratio),
            **_columns(answers),
        }
        if self.config.hill_climb_seconds:
            climb = Options(self.seed, self.config.hill_climb_seconds, start=answers.states)
            result["climbed"] = run_method("hill_climb", model, evidence, climb).log_score.tolist()
        return result

    def _curves(self, name: str, ratio: float) -> dict[str, Any]:
        options, curves = self._options(name, ratio), {}
        assert options.student is not None
        for layers in (None, *self.config.curves.layers):
            settings = replace(
                options.itself, layers=layers, steps=self.config.curves.steps, tolerance=0
            )
            label = f"top {layers}" if layers else "all layers"
            curves[label] = itself_curve(
                options.student, torch.tensor(self._queries(ratio)), settings
            )
        return {"curves": curves}

    def _alpha_cell(self, ratio: float) -> Cell:
        config, spec = self.config, self.config.alpha
        ratio, judge = spec.ratio or ratio, config.methods[str(spec.judge)]
        student, key = config.students[str(judge.student)], {"model": self.name, "ratio": ratio}
        recipe = [asdict(self.spec), asdict(spec), judge.recipe(), student.settings]
        recipe.append(self._preset(student.config).values)
        return Cell("alpha", key, recipe, repr(key), partial(self._cross_validate, ratio))

    def _cross_validate(self, ratio: float) -> dict[str, Any]:
        """The judge's mean score on each held-out fold, under each value of alpha."""
        config, spec = self.config, self.config.alpha
        judge, folds, scores = config.methods[str(spec.judge)], list(range(spec.folds)), []
        student = config.students[str(judge.student)]
        for value in spec.values:
            settings = OmegaConf.merge(student.settings, spec.settings, _alpha_setting(value))
            trial = BenchmarkConfig(
                models=config.models,
                query_ratios=[ratio],
                seeds=folds,
                queries=spec.queries,
                students={str(judge.student): replace(student, settings=_plain(settings))},
                cross_validate=True,
                methods={"judge": judge},
            )
            studies = (Study(trial, self.folder, self.name, fold) for fold in folds)
            scores.append([np.mean(s._answer("judge", ratio)["log_score"]) for s in studies])
        chosen = spec.values[int(np.argmax(np.mean(scores, 1)))]
        return {"values": spec.values, "scores": scores, "chosen": chosen}

    def _chosen_alpha(self, ratio: float) -> float:
        stored = self._alpha_cell(ratio).stored(self.folder)
        if not stored or "error" in stored:
            raise InputError("the choice of alpha has failed")
        return stored["chosen"]

    def _model(self) -> Model:
        return _load(self._model_file())

    def _model_file(self) -> str:
        return model_file(self.name, self.spec, self.folder)

    def _fold(self, held_out: bool) -> Array:
        if self.dataset:
            rows = read_queries(resolve_rows(self.dataset), self._model().variables).evidence
        else:
            rows = _samples(self._model_file(), self.spec.one_chain)
        fold = np.random.default_rng(0).permutation(len(rows)) % (self.folds or 1)
        return rows[(fold == self.config.seeds.index(self.seed)) == held_out]

    def _queries(self, ratio: float) -> Array:
        spec, model, count = self.spec, self._model(), self.config.queries
        if spec.queries:
            path = spec.queries.replace("{percent}", str(round(100 * ratio)))
            return read_queries(path, model.variables).evidence[:count]
        if self.folds:
            rows = self._fold(held_out=True)
        elif source := spec.test or self.dataset:
            rows = read_queries(source, model.variables).evidence
        elif spec.one_chain and model.factors:  # further along the chain that training draws from
            rows = model.factors.sample(20_000 + count, self.seed + 2**32, one_chain=True)[-count:]
        else:
            rows = model.sample(count, self.seed + HELD_OUT_SEED)
        rows = np.random.default_rng(self.seed).permutation(rows)[:count]
        return hide_cells(rows, np.arange(len(rows)), (ratio, ratio), self.seed + HELD_OUT_SEED)

    def _student_recipe(self, name: str, ratio: float) -> list[Any]:
        spec, ratios = self.config.students[name], self.config.query_ratios
        trained_for = ratio if self.config.student_per_ratio else [min(ratios), max(ratios)]
        recipe = [self._preset(spec.config).values, spec.settings, spec.train, trained_for]
        if name in self.config.alpha.students:
            recipe.append(self._alpha_cell(ratio).recipe)
        return recipe

    def _run_dir(self, name: str, ratio: float) -> Path:
        recipe = self._student_recipe(name, ratio)
        key = digest([asdict(self.spec), self.dataset, self.seed, self.folds, recipe])
        return self.folder / "students" / key

    def _training_seconds(self, name: str, ratio: float) -> float:
        finished = self._run_dir(name, ratio) / FINISHED
        return json.loads(finished.read_text())["seconds"] if finished.exists() else 0.0

    def _options(self, name: str | None, ratio: float) -> Options:
        if name is None:
            return Options(self.seed)
        values, settings, train, trained_for = self._student_recipe(name, ratio)[:4]
        run_dir = self._run_dir(name, ratio)
        layers = [
            Layer(self.config.students[name].config, values),
            Layer(f"students.{name}", settings),
        ]
        if name in self.config.alpha.students:
            layers.append(Layer("alpha", _alpha_setting(self._chosen_alpha(ratio))))
        merged = configure(layers, None)[0]
        config, network = merged.config, student_network(merged)
        if train:
            self._train(layers, run_dir, trained_for)
            student = read_checkpoint(last_checkpoint(run_dir)).student(network)
        else:
            student = make_student(self._model(), config.student, self.seed, network).eval()
        student = student.cuda() if torch.cuda.is_available() else student
        return Options(
            self.seed, student=student, itself=config.itself, per_query=config.itself_per_query
        )

    def _train(self, layers: list[Layer], run_dir: Path, ratio: Any) -> None:
        finished, last, rows = run_dir / FINISHED, last_checkpoint(run_dir), self.dataset
        if finished.exists():
            return
        if self.folds:
            write_batches(
                rows := str(run_dir / "rows.npy"),
                self._model().variables,
                [(self._fold(False), {})],
            )
        ours = {
            "model_file": self._model_file(),
            "run_dir": str(run_dir),
            "seed": self.seed,
            "data": {"train": rows, "query_ratio": ratio, "one_chain": self.spec.one_chain},
            "trainer": {"enable_progress_bar": False, "limit_val_batches": 0, "devices": 1},
        }
        began = clock.now()
        fit([*layers, Layer("benchmark", ours)], str(last) if last.exists() else None)
        with writing(finished) as file:
            json.dump({"seconds": clock.now() - began}, file)


def _columns(answers: Answers) -> dict[str, list[Any]]:
    return {
        name: getattr(answers, name).tolist() for name in ("log_score", "upper_bound", "status")
    }
