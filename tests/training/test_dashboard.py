import json
import struct

import pytest
import wandb
import yaml
from wandb.proto.wandb_internal_pb2 import Record

from anympe_lightning.callbacks import dashboard, workspace
from anympe_lightning.config.merging import file_layer, flag_layers
from anympe_lightning.runs.configure import configure
from tests.benchmark.test_benchmark import SMALL
from tests.training.runs import fit_words, write_queries
from tests.truth import ROOT

BLOCK, HEADER = 32768, 7
PRESET = "--config", "callbacks/wandb.yaml"


def read_run(folder):
    """The records of the one offline run in a folder, which W&B keeps as a LevelDB log."""
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    content, at, pending, records = path.read_bytes(), HEADER, b"", []
    while at + HEADER <= len(content):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pending, at = pending + content[at + HEADER : at + HEADER + length], at + HEADER + length
        if kind in (1, 4):  # whole, or the last piece
            records.append(Record.FromString(pending))
            pending = b""
    return records


def logged(records):
    items = [item for record in records for item in record.history.item]
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def test_fit_predict_and_benchmark_each_log_a_run_of_their_own(run, tmp_path, monkeypatch):
    for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "cache"))
    assert "wandb sync" in run(*fit_words(tmp_path), *PRESET)
    records = read_run(tmp_path / "run")
    config = {item.key: item.value_json for record in records for item in record.run.config.update}
    assert json.loads(config["student"])["hidden"] == [32]
    history = logged(records)
    shown = {metric for plots in workspace.SECTIONS.values() for plot in plots for metric in plot}
    assert shown | {"worst_queries", "itself_curve_table"} <= history.keys()
    assert history["epoch"] == 1
    assert [
        r.artifact.manifest.contents[0].path for r in records if r.artifact.type == "model"
    ] == ["last.ckpt"]

    write_queries(tmp_path, 9)
    files = "--queries", tmp_path / "queries.csv", "--output", tmp_path / "out/a.csv"
    run("predict", "--ckpt_path", tmp_path / "run/checkpoints/last.ckpt", *files, *PRESET)
    history = logged(read_run(tmp_path / "out"))
    assert history["predict/optimal"] == 9
    assert {"answers", "scores"} <= history.keys()

    (tmp_path / "b.yaml").write_text(SMALL)
    run("benchmark", "--config", tmp_path / "b.yaml", "--output", tmp_path / "b", *PRESET)
    assert {"tables/gaps", "figures/Scores"} <= logged(read_run(tmp_path / "b")).keys()


@pytest.mark.parametrize(("has_key", "modes"), [(True, [None]), (False, [None, "offline"])])
def test_the_mode_is_left_to_wandb_unless_it_has_no_key(tmp_path, monkeypatch, has_key, modes):
    asked = []

    def start(mode=None, **_):
        asked.append(mode)
        if not (has_key or mode):
            raise wandb.errors.UsageError("No API key configured. Use `wandb login` to log in.")
        return "run"

    monkeypatch.setattr(wandb, "init", start)  # W&B never starts
    logger = dashboard.wandb_logger(dashboard.WandbSettings("p"), tmp_path, "fit", {})
    assert (logger.experiment, asked) == ("run", modes)


def test_the_sweep_sets_real_settings_and_the_dashboard_builds(monkeypatch):
    monkeypatch.setenv("MODEL_FILE", "m.uai")
    monkeypatch.setenv("WANDB_RUN_ID", "abc")
    sweep = yaml.safe_load((ROOT / "callbacks/sweep.yaml").read_text())
    files = [word.split("=")[1] for word in sweep["command"] if word.startswith("--config")]
    flags = flag_layers([f"--{name}=0.25" for name in sweep["parameters"]])
    config = configure([*map(file_layer, files), *flags], None)[0].config
    assert (config.run_dir, config.training.teacher.alpha) == ("runs/sweep/abc", 0.25)
    assert len(workspace.build_workspace("team", "anympe").sections) == len(workspace.SECTIONS) + 1
