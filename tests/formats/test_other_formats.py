import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest

from anympe_lightning import InputError, load_model
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables import datasets
from anympe_lightning.formats.tables.query_files import read_queries
from anympe_lightning.formats.tables.training_rows import read_training_rows
from tests.formats.test_model_files import assert_loads_or_is_refused, garbled
from tests.truth import SHARED, needs_shared

BIF = """// a comment
network "garden" { property "made by: us"; }
variable rain { type discrete [ 2 ] { no, yes }; property "position = (1, 2)"; }
variable "soil type" { type discrete[3] {sand, "red clay", <5}; }
variable wet { type discrete [ 2 ] { dry, wet }; } /* another
comment */
probability ( wet | rain, "soil type" ) {
  (yes, <5) 0.1, 0.9;
  (no, sand) 1, 0;
  default 0.333, 0.666;
}
probability ( rain ) { table 0.7, 0.3; }
probability ( "soil type" | rain ) { table 0.5 0.1 0.3 0.2 0.2 0.7; }
"""


def test_bif_rows_go_by_their_labels(tmp_path):
    (tmp_path / "m.bif").write_text(BIF)
    model = load_model(tmp_path / "m.bif")
    assert model.variables.names == ("rain", "soil type", "wet")
    assert model.variables.labels[1] == ("sand", "red clay", "<5")
    values = np.exp(model.log_score([[1, 2, 1], [0, 0, 1], [0, 1, 0]]))
    np.testing.assert_allclose(values, [0.3 * 0.7 * 0.9, 0, 0.7 * 0.3 * 0.333])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(no, sand)", "(no, mud)", "line 9: expected new states"),
        ("(no, sand)", "(yes, <5)", "line 9: expected new states"),
        ("default 0.333, 0.666;", "", r"line 11: expected probabilities of wet given \(no, red"),
        ("[3]", "[4]", "line 4: expected 4 distinct states"),
        ("probability ( rain ) { table 0.7, 0.3; }", "", "expected a probability block for rain"),
    ],
)
def test_malformed_bif_names_the_place(tmp_path, old, new, message):
    (tmp_path / "m.bif").write_text(BIF.replace(old, new))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "m.bif")


def test_fuzzed_bif(tmp_path):
    rng = np.random.default_rng(0)
    assert_loads_or_is_refused(tmp_path / "m.bif", [garbled(BIF, rng) for _ in range(400)])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 0 0", [[0, -1, -1]]),
        ("1\n2 2 1 0 1", [[1, -1, 1]]),
        ("2\n1 0 0\n1 1 2\n", [[0, -1, -1], [-1, 2, -1]]),
        ("0", [[-1] * 3]),
        ("1\n0", [[-1] * 3]),
        ("2 0 1 1 0", "ambiguous"),
        ("2 2 0 1 2", [[-1, 2, 0]]),
        ("2 0 1 1 2", "ambiguous"),
        ("2 1 1 2 0", "ambiguous"),
        ("2 1 0 2 0", [[-1, 0, 0]]),
        ("3 0 0", "fit neither"),
        ("1 7 0", "expected a variable from 0 to 2"),
        ("1 0 2", "expected a state of variable 0"),
        ("2 2 0 2 1", "two states"),
    ],
)
def test_both_evidence_layouts(tmp_path, text, expected):
    (tmp_path / "e.evid").write_text(text)
    read = partial(read_queries, tmp_path / "e.evid", Variables([2, 3, 2]))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read()
    else:
        assert read().evidence.tolist() == expected


def test_parquet_npy_and_uai_results(run, refused, tmp_path):
    (tmp_path / "m.bif").write_text(BIF)
    queries = pd.DataFrame({"id": [7, 8], "wet": ["wet", None], "rain": [None, "no"]})
    queries.to_parquet(tmp_path / "q.parquet")
    np.save(tmp_path / "q.npy", [[np.nan, -1, 1], [0, np.nan, np.nan]])
    for source, output in (("q.parquet", "a.parquet"), ("q.npy", "a.npy"), ("q.npy", "a.MPE")):
        run("solve", tmp_path / "m.bif", tmp_path / source, "--output", tmp_path / output)
    table = pd.read_parquet(tmp_path / "a.parquet")
    assert table.iloc[:, :4].to_numpy().tolist() == [
        [7, "yes", "<5", "wet"],
        [8, "no", "sand", "dry"],
    ]
    assert table["log_score"].tolist() == pytest.approx(np.log([0.189, 0.35]))
    assert np.load(tmp_path / "a.npy").tolist() == [[1, 2, 1], [0, 0, 0]]
    assert (tmp_path / "a.MPE").read_text() == "MPE\n3 1 2 1\n3 0 0 0\n"
    np.save(tmp_path / "q.npy", np.array([{}], object))
    assert "no pickles" in refused(
        "solve", tmp_path / "m.bif", tmp_path / "q.npy", "--output", tmp_path / "b.csv"
    )


def test_carried_columns_may_start_empty_or_take_a_result_name(run, tmp_path):
    (tmp_path / "m.bif").write_text(BIF.replace('"made by: us"', "url = file:///garden"))
    ids = [None] * 1100 + [7] * 20
    frame = pd.DataFrame({"id": pd.array(ids, "Int64"), "status": "open", "rain": "no"})
    frame.to_parquet(tmp_path / "q.parquet")
    files = tmp_path / "m.bif", tmp_path / "q.parquet"
    for name, reader in (("a.parquet", pd.read_parquet), ("a.csv", pd.read_csv)):
        run("solve", *files, "--id_column", "status", "--output", tmp_path / name)
        table = reader(tmp_path / name)
        assert table["id"].notna().tolist() == [cell is not None for cell in ids]
        assert table.loc[0, ["status", "mpe_status"]].tolist() == ["open", "optimal"]
    assert "nan" not in (tmp_path / "a.csv").read_text()


def test_a_frame_is_scored_by_its_column_names(tmp_path):
    (tmp_path / "m.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 1 2 3 4")
    model = load_model(tmp_path / "m.uai")
    assert model.log_score(pd.DataFrame({"x1": [1], "x0": [0]})) == pytest.approx(np.log([2]))
    with pytest.raises(InputError, match="found none for x0"):
        model.log_score(pd.DataFrame({"x1": [1], "y": [0]}))


def test_marginal_map_by_names_or_a_query_file(run, tmp_path):
    (tmp_path / "m.uai").write_text("MARKOV 2 2 3 1 2 0 1 6 7 1 0.5 4 5 3")
    (tmp_path / "m.query").write_text("1 0")
    for flags in (
        ["--sum_out", "x1"],
        ["--map_variables", tmp_path / "m.query"],
        [tmp_path / "m.query"],
    ):
        run("solve", tmp_path / "m.uai", *flags, "--output", tmp_path / "a.csv")
        x0, x1, score, _, status = (tmp_path / "a.csv").read_text().split()[1].split(",")
        assert (x0, x1, float(score), status) == ("1", "", pytest.approx(np.log(12)), "optimal")


def test_datasets_download_once_and_are_checked(tmp_path, monkeypatch):
    (tmp_path / "nltcs").mkdir()
    for split in ("train", "test"):
        (tmp_path / f"nltcs/nltcs.{split}.data").write_text("0,1\n1,1\n")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.delenv(datasets.FOLDER_VARIABLE, raising=False)
    monkeypatch.setenv(datasets.URL_VARIABLE, f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setitem(
        datasets.checksums(), "nltcs.train.data", hashlib.sha256(b"0,1\n1,1\n").hexdigest()
    )
    try:
        assert read_training_rows("nltcs")[1].tolist() == [[0, 1], [1, 1]]
        with pytest.raises(InputError, match="checksum"):
            datasets.resolve_rows("nltcs.test")
    finally:
        server.shutdown()
        server.server_close()
    assert datasets.resolve_rows("nltcs").parent == tmp_path / "cache"
    with pytest.raises(InputError, match="--data_dir"):
        datasets.resolve_rows("nltcs.valid")
    monkeypatch.setenv(datasets.FOLDER_VARIABLE, str(tmp_path))
    assert datasets.resolve_rows("NLTCS", "test") == tmp_path / "nltcs/nltcs.test.data"


@needs_shared
def test_every_case_gives_its_expected_result(run, tmp_path):
    for case in json.loads((SHARED / "cases/expected.json").read_text()):
        files = [SHARED / "cases" / case[key] for key in ("model", "queries") if case[key]]
        run("solve", *files, "--output", tmp_path / "a.csv")
        table = pd.read_csv(tmp_path / "a.csv")
        for (_, row), score, optima in zip(
            table.iterrows(), case["log_scores"], case["optima"], strict=True
        ):
            assert row["status"] == ("impossible" if score is None else "optimal"), case
            if score is not None:
                assert row["log_score"] == pytest.approx(score, abs=1e-5)
                assert row.iloc[:-3].tolist() in optima
