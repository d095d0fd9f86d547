"""The schema of a benchmark's config. docs/benchmarks.md explains each setting."""

from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Any

from anympe_lightning.config.fields import bounded, changed, one_of
from anympe_lightning.config.settings import WandbSettings
from anympe_lightning.solvers import METHODS

HOLES = ("random", "dependent")
IMPUTERS = ("anympe", "MissForest", "KNN", "boosted", "mode or mean", "anympe, joint")


@dataclass
class ModelSpec:
    file: str | None = None
    learn: str | None = one_of(None, ["circuit", "spn", "made", "clt", "cn", "mcn"])
    grid: int | None = bounded(None, 2)  # a random Ising grid of this side
    dataset: str | None = None  # rows to learn from and train on; by default the model's name
    test: str | None = None  # rows to make queries of
    queries: str | None = None  # a ready query set; {percent} stands for the query ratio
    one_chain: bool = False


@dataclass
class StudentSpec:
    config: str = "configs/guide.yaml"
    settings: dict[str, Any] = field(default_factory=dict)
    train: bool = True


@dataclass
class MethodSpec:
    method: str = one_of("auto", METHODS)
    student: str | None = None
    start: str | None = one_of(None, METHODS)
    time_limit: float | None = bounded(None, 1e-9)
    enumeration_limit: int = bounded(1024, 0)
    series: str | None = None  # methods of one series are joined in the plot of score against time
    beam_width: int | None = bounded(None, 1)
    beam_polish: int | None = bounded(None, 0)
    sweep: dict[str, Any] = field(default_factory=dict)  # lists of values for the settings above

    def swept(self, label: str) -> dict[str, "MethodSpec"]:
        """A method for each combination of the values. Those with one student form a series."""
        if not self.sweep:
            return {label: self}
        methods, lists = {}, (v if isinstance(v, list) else [v] for v in self.sweep.values())
        for values in product(*lists):
            chosen = dict(zip(self.sweep, values, strict=True))
            spec = changed(self, {**chosen, "sweep": {}}, f"methods.{label}.sweep.")
            series = f"{label}, {spec.student}" if chosen.pop("student", None) else label
            name = ", ".join([series, *(f"{key} {value}" for key, value in chosen.items())])
            methods[name] = replace(spec, series=spec.series or series)
        return methods

    def recipe(self) -> dict[str, Any]:
        """Without the later settings that are unset, so that stored cells are still found."""
        later = ("beam_width", "beam_polish", "sweep")
        return {k: v for k, v in asdict(self).items() if k not in later or v not in (None, {})}


@dataclass
class Alpha:
    """The paper's choice of the entropy weight: by cross-validation, for each model."""

    students: list[str] = field(default_factory=list)  # those that take the choice
    judge: str | None = None  # the method whose mean score decides; it names a student
    values: list[float] = bounded([0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0], 0)
    folds: int = bounded(5, 2)
    queries: int = bounded(512, 1)  # of each held-out fold
    ratio: float | None = bounded(None, 1e-9, 1)  # choose once, at this; else at each ratio
    settings: dict[str, Any] = field(default_factory=dict)  # on top of the judge's student's


@dataclass
class Claim:
    method: str = ""
    beats: list[str] = field(default_factory=list)
    after_climbing: bool = False


@dataclass
class Curves:
    students: list[str] = field(default_factory=list)
    layers: list[int] = bounded([], 1)  # besides all of them
    steps: int = bounded(100, 1)


@dataclass
class LocalEstimates:
    datasets: list[str] = field(default_factory=list)
    swept: list[str] = field(default_factory=list)
    h: float = bounded(0.2, 0, 1)
    sigma: float = bounded(0.1, 0)
    h_values: list[float] = bounded([0.0, 0.1, 0.2, 0.4], 0, 1)
    sigma_values: list[float] = bounded([0.0, 0.05, 0.1, 0.2], 0)
    samples: int = bounded(500, 2)
    rows: int | None = bounded(None, 2)  # that the weak model learns from; by default a tenth
    real: bool = (
        False  # the training rows give the pairs and the test rows judge, with no true model
    )
    objective: str | None = one_of(None, ["weighed", "paper"])


@dataclass
class Imputation:
    tables: dict[str, str] = field(default_factory=dict)  # name: file
    shares: list[float] = bounded([0.2], 1e-9, 0.99)  # of the cells that are hidden
    holes: list[str] = field(default_factory=lambda: list(HOLES[:1]))
    methods: list[str] = field(default_factory=lambda: list(IMPUTERS[:-1]))


@dataclass
class Command:
    file: str = ""
    queries: int = bounded(16384, 1)


@dataclass
class Speed:
    kernels: list[str] = field(default_factory=list)  # model files, against NeuPI
    refinement: dict[str, str] = field(default_factory=dict)  # dataset: family, against autograd
    device: str = "cpu"
    rows: int = bounded(512, 1)
    diagnosis: list[str] = field(
        default_factory=list
    )  # Bayesian networks, against pyAgrum and pgmpy
    commands: dict[str, Command] = field(default_factory=dict)  # against toulbar2 or max-product
    against_cpu: dict[str, str] = field(default_factory=dict)  # one of `models`: a method to time
    seconds: float = bounded(1.0, 0)  # spent on each of those timings, at least


@dataclass
class Competition:
    folder: str | None = None
    seconds: float = bounded(10.0, 1e-9)
    methods: list[str] = field(default_factory=lambda: ["auto"])
    only: list[str] = field(default_factory=list)  # tasks, families or problems


@dataclass
class Likelihoods:
    datasets: list[str] = field(default_factory=list)
    families: list[str] = field(default_factory=lambda: ["circuit"])


@dataclass
class BenchmarkConfig:
    title: str = "Benchmark"
    files: str = "."  # a folder for the configs to name their files under, as ${files}
    models: dict[str, ModelSpec] = field(default_factory=dict)
    only: list[str] = field(default_factory=list)  # run just these models
    query_ratios: list[float] = bounded([0.5], 1e-9, 1)
    seeds: list[int] = bounded([0], 0, 2**32 - 1)
    queries: int = bounded(256, 1)
    students: dict[str, StudentSpec] = field(default_factory=dict)
    student_per_ratio: bool = True
    cross_validate: bool = False  # the seeds are folds of the training rows
    methods: dict[str, MethodSpec] = field(default_factory=dict)
    baseline: str | None = None  # the method that differences are taken from
    hill_climb_seconds: float | None = bounded(None, 1e-9)  # also climb from each method's answers
    curves: Curves = field(default_factory=Curves)
    local_estimates: LocalEstimates = field(default_factory=LocalEstimates)
    speed: Speed = field(default_factory=Speed)
    wandb: WandbSettings = field(default_factory=WandbSettings)
    gaps: list[float] = bounded([], 1e-6)  # report the time to these, with each student and none
    imputation: Imputation = field(default_factory=Imputation)
    competition: Competition = field(default_factory=Competition)
    more_seeds: dict[str, list[int]] = field(default_factory=dict)  # for the models that are quick
    alpha: Alpha = field(default_factory=Alpha)
    claims: dict[str, Claim] = field(default_factory=dict)
    likelihoods: Likelihoods = field(default_factory=Likelihoods)
