import numpy as np
import pandas as pd
import pytest
from scipy import stats

from anympe_lightning import learn, save_model
from anympe_lightning.benchmark import analysis, report
from anympe_lightning.benchmark.cells import read_cell
from anympe_lightning.benchmark.claims import verdicts
from anympe_lightning.benchmark.config import Claim
from anympe_lightning.benchmark.imputation import hidden_cells
from anympe_lightning.benchmark.runner import Benchmark
from anympe_lightning.benchmark.speed import autograd_fit
from anympe_lightning.benchmark.time_to_gap import seconds_to_reach, student_gains
from anympe_lightning.config.merging import file_layer
from anympe_lightning.learning.repair_problem import Problem
from tests.imputation.tables import people
from tests.learning.test_cutset_networks import estimates_of, random_cutset, true_tables
from tests.models.test_neural_models import random_made
from tests.truth import ROOT, random_network

SMALL = """
models:
  "<script>$x_$": {file: digits}
  "=grid": {grid: 4}
queries: 8
methods:
  MAX: {method: max}
  auto: {method: auto}
baseline: MAX
"""


def test_the_smoke_benchmark_fills_every_part_of_the_report(run, tmp_path):
    run(
        "benchmark",
        "--config",
        "configs/benchmarks/smoke.yaml",
        "--output",
        tmp_path,
        "--only",
        "[grid]",
    )
    page, results = (tmp_path / "report.html").read_text(), pd.read_csv(tmp_path / "results.csv")
    for part in (
        "0 failed",
        "after hill climbing",
        "Percentage difference",
        "Gap against time",
        "ITSELF curves",
    ):
        assert part in page
    assert "http" not in page.split("base64")[0]
    gaps = results.groupby("method")["gap"].mean()
    assert gaps["auto"] == 0 < gaps["GUIDE + ITSELF"] < gaps["GUIDE"]
    assert (results["climbed"] >= results["log_score"] - 1e-9).all()
    assert results[["seconds", "torch", "cpu"]].notna().all().all()


def test_shards_resume_record_failures_and_escape_names(run, tmp_path, monkeypatch):
    (tmp_path / "b.yaml").write_text(SMALL)
    words = "benchmark", "--config", tmp_path / "b.yaml", "--output", tmp_path
    assert run(*words, "--shard", "0/2").count("left]") == 2
    for name, value in {"ID": "4", "MIN": "3", "COUNT": "2"}.items():
        monkeypatch.setenv(f"SLURM_ARRAY_TASK_{name}", value)
    assert "FAILED: the method max needs a circuit" in run(*words)
    assert run(*words, "--shard", "0/1").count("left]") == 1  # only the failed cell
    page = (tmp_path / "report.html").read_text()
    assert "3 of 4 cells are done, and 1 failed" in page
    assert "<script>" not in page
    assert "&lt;script&gt;$x_$" in page
    assert "'=grid" in (tmp_path / "results.csv").read_text()


def test_cross_validation_and_local_estimates(run, tmp_path):
    rows = tmp_path / "rows.csv"
    np.savetxt(rows, random_cutset("mcn", 0).model.sample(600), "%d", ",")
    (tmp_path / "b.yaml").write_text(f"""
models: {{own: {{learn: clt, dataset: {rows}}}}}
cross_validate: true
seeds: [0, 1]
queries: 16
students: {{s: {{settings: {{data: {{samples: 1}}, trainer: {{max_epochs: 1}}}}}}}}
methods: {{once: {{method: single_pass, student: s}}}}
likelihoods: {{datasets: [{rows}], families: [clt]}}
local_estimates: {{swept: [{rows}], h: 0.5, sigma: 0.01, h_values: [0.2], sigma_values: []}}
""")
    run("benchmark", "--config", tmp_path / "b.yaml", "--output", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "0 failed" in page
    assert "Cross-validated choice" in page
    score = learn("clt", rows).log_score(np.loadtxt(rows, delimiter=",")).mean()
    assert f"{score:.3f}" in (tmp_path / "tables/learned_models.csv").read_text()
    assert page.count("R is not better in 0 cells") == 4
    assert [len(np.load(path)) for path in tmp_path.glob("students/*/rows.npy")] == [300, 300]


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("configs/benchmarks/**/*.yaml")), ids=lambda p: p.name
)
def test_every_shipped_benchmark_has_its_cells(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "competition").mkdir()
    (tmp_path / "competition/index.csv").write_text("task,name,family,best_log10\nmpe,p,f,0\n")
    files = [path.parents[1] / path.name, path] if path.parent.name == "two_cores" else [path]
    cells = Benchmark([file_layer(str(file)) for file in files], tmp_path).cells
    assert len({cell.path(tmp_path) for cell in cells}) == len(cells) > 0
    sets = {(cell.key["model"], cell.key["ratio"]) for cell in cells if cell.kind == "method"}
    if len(files) == 1:
        assert len(sets) == {"circuits": 120, "mades": 80, "grids": 16}.get(path.stem, len(sets))


def test_intervals_and_contingency_counts():
    rng = np.random.default_rng(0)
    base = rng.normal(-10, 3, 30)
    scores = {"a": base, "b": base + rng.normal(0.5, 0.2, 30), "c": base}
    keys = {"model": "m", "ratio": 0.5, "seed": 0, "query": range(30)}
    table = pd.concat(
        [pd.DataFrame({**keys, "method": k, "log_score": v}) for k, v in scores.items()]
    )
    assert analysis.contingency(table, "log_score").to_numpy().tolist() == [
        [0, 0, 0],
        [1, 0, 1],
        [0, 0, 0],
    ]
    mean, half = (part["b"].item() for part in analysis.percent_differences(table, "a"))
    interval = (
        np.array(stats.ttest_rel(scores["b"], base).confidence_interval()) * 100 / -base.mean()
    )
    np.testing.assert_allclose([mean - half, mean + half], interval)


def test_alpha_is_chosen_on_folds_and_reaches_the_students(run, tmp_path):
    (tmp_path / "b.yaml").write_text("""
models: {"a_b & =c": {grid: 3}}
queries: 32
students:
  s:
    config: configs/paper/network.yaml
    settings: {data: {samples: 64}, training: {algorithm: ssmp}, trainer: {max_epochs: 1}}
alpha: {students: [s], judge: tuned, values: [1000, 0.01], folds: 2, queries: 32}
methods: {tuned: {method: itself, student: s}, auto: {}}
claims: {"=proof helps": {method: auto, beats: [tuned]}}
""")
    run("benchmark", "--config", tmp_path / "b.yaml", "--output", tmp_path)
    (choice,) = map(read_cell, tmp_path.glob("cells/alpha-*"))
    assert choice["chosen"] == choice["values"][np.mean(choice["scores"], 1).argmax()] == 0.01
    runs = [file_layer(path).values for path in tmp_path.glob("students/*/config.yaml")]
    assert sorted(run["itself"]["alpha"] for run in runs) == [0.01] * 3 + [1000] * 2
    claims = pd.read_csv(tmp_path / "tables/claims.csv")
    assert claims["claim"].tolist() == ["'=proof helps"]
    assert claims.dtypes[["lead, %", "lead, % ±"]].tolist() == [float, float]
    assert r"a\_b \& =c & 0.5 &" in (tmp_path / "tables/gaps.tex").read_text()
    assert (tmp_path / "figures/gap_against_time.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in (tmp_path / "figures/gap_against_time.svg").read_text()


@pytest.mark.parametrize(
    ("shifts", "verdict"),
    [((1, 1), "holds"), ((-1, 0), "fails"), ((2, -1), "mixed"), ((0, 0), "no difference")],
)
def test_verdicts(shifts, verdict):
    noise, parts = np.tile([0.1, -0.1], 20), []
    for ratio, shift in zip((0.5, 0.9), shifts, strict=True):
        keys = {"model": "m", "ratio": ratio, "seed": 0, "query": range(40)}
        scores = {"a": -10 + shift + noise, "b": -10.0}
        parts += [pd.DataFrame({**keys, "method": k, "log_score": v}) for k, v in scores.items()]
    (row,) = verdicts(pd.concat(parts), {"claim": Claim("a", ["b"])}).to_dict("records")
    half = 10 * stats.t.ppf(0.975, 39) * stats.sem(noise) / np.sqrt(2)
    assert (row["verdict"], row["lead, %"]) == (
        verdict,
        f"{10 * np.mean(shifts):+.3f} ± {half:.3f}",
    )


def test_the_autograd_baseline_computes_the_same_thing():
    problem = Problem(
        random_cutset("mcn", 0).model, estimates_of(true_tables(random_cutset("cn", 1)))
    )
    for theirs, ours in zip(
        autograd_fit(problem), problem.objective(problem.start, (1, 0)), strict=True
    ):
        np.testing.assert_allclose(theirs, ours, atol=1e-9)


def test_the_time_to_a_gap_follows_the_best_runs():
    seconds, gaps = np.array([100.0, 1, 5, 1000]), np.array([0.001, 0.1, 0.2, 0])
    found = [seconds_to_reach(seconds, gaps, gap) for gap in (0.5, 0.01, 0.001, 1e-6)]
    np.testing.assert_allclose(found, [1, 10, 100, 1000])
    assert np.isnan(seconds_to_reach(seconds[:3], gaps[:3], 1e-4))


def test_a_sweep_sets_a_student_against_none(run, tmp_path):
    save_model(random_made([2] * 8).model, tmp_path / "m.safetensors")
    (tmp_path / "b.yaml").write_text(f"""
models: {{made: {{file: {tmp_path / "m.safetensors"}}}}}
queries: 32
students: {{s: {{settings: {{data: {{samples: 16}}, trainer: {{max_epochs: 1}}}}}}}}
methods:
  beam: {{method: beam, beam_polish: 0, sweep: {{student: [null, s], beam_width: [1, 256]}}}}
gaps: [0.001]
""")
    run("benchmark", "--config", tmp_path / "b.yaml", "--output", tmp_path)
    results = pd.read_csv(tmp_path / "results.csv")
    gaps = results.groupby("method")["gap"].mean()
    assert gaps["beam, beam_width 1"] > gaps["beam, s, beam_width 256"] == 0
    assert "queries to break even" in (tmp_path / "report.html").read_text()
    timed = results.assign(seconds=np.where(results["student"].isna(), 0.5, 0.1))
    (gain,) = student_gains(timed.assign(training_seconds=8), [0.001]).itertuples()
    assert (gain.times_faster, gain.break_even) == pytest.approx((5, 20))


def test_the_imputation_study(run, tmp_path):
    people(150).to_csv(tmp_path / "t.csv", index=False)
    words = "--imputation.tables.people", tmp_path / "t.csv", "--imputation.holes", "[dependent]"
    run("benchmark", *words, "--output", tmp_path)
    cells = pd.DataFrame(map(read_cell, tmp_path.glob("cells/*"))).set_index("method")
    plain = cells.loc["mode or mean"]
    assert len(cells) == 5
    assert (cells["right"].drop("mode or mean") > plain["right"]).all()
    assert cells.loc["anympe", "numeric error"] < plain["numeric error"]
    assert "Imputation: coverage" in (tmp_path / "report.html").read_text()


def test_dependent_holes_follow_a_column_that_stays():
    table = np.random.default_rng(0).random((4000, 4))
    hidden = hidden_cells(table, "dependent", 0.3, 0)
    (driver,) = np.flatnonzero(~hidden.any(0))
    others = np.delete(hidden, driver, 1)
    np.testing.assert_allclose(others.mean(0), 0.3, atol=0.03)
    assert (np.abs(np.corrcoef(table[:, driver], others.T)[0, 1:]) > 0.5).all()


def test_a_competition_is_counted_by_family(tmp_path):
    pytest.importorskip("pytoulbar2")
    known, lines = random_network(3, zeros=0), ["Task;Name;Family;best_log10;rival;source"]
    (tmp_path / "p.uai").write_text(known.source)
    (tmp_path / "p.mmap.query").write_text("2 1 2")
    for task, rest in ("mpe", -1), ("mmap", -2):
        (tmp_path / f"p.{task}.evid").write_text("1 0 0")
        best = known.best(np.array([0, -1, -1, *[rest] * 4])) / np.log(10)
        lines += ["", f"{task};p;small;{best};{best - 1 if rest == -1 else ''};us"]
    (tmp_path / "index.csv").write_text("\n".join(["Results", *lines]))
    (tmp_path / "b.yaml").write_text(
        f"competition: {{folder: {tmp_path}, seconds: 5, methods: [auto, toulbar2]}}"
    )
    benchmark = Benchmark([file_layer(tmp_path / "b.yaml")], tmp_path)
    benchmark.run()
    page = report.build(benchmark.config, [cell.stored(tmp_path) for cell in benchmark.cells], 4)
    assert page.tables["Competition, MPE"].loc["all"].to_dict() == {
        **dict.fromkeys(["problems", "auto", "toulbar2"], 1),
        **{"entry rival": 0, "proved by auto": 1, "proved by toulbar2": 1},
    }
    marginal = page.tables["Competition, MMAP"].loc["small"]
    assert marginal[["auto", "proved by auto", "proved by toulbar2"]].tolist() == [1, 1, 0]
