import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from anympe_lightning import load_model
from tests.imputation.tables import people, texts, with_holes
from tests.truth import ROOT

PAIRS = "sky,coat\n" + "rain,yes\nsun,no\n" * 12


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def impute(run, tmp_path):
    def filled(text, *flags, output="out.csv"):
        (tmp_path / "in.csv").write_bytes(text.encode())
        run("impute", "in.csv", "--output", output, *flags)
        return (tmp_path / output).read_bytes().decode()

    return filled


def test_each_kind_of_column(run):
    truth = people()
    holey = with_holes(truth).assign(
        key=[f"P{row}" for row in range(400)],
        row=range(400),
        day=["2024-05-01", "", "2024-06-11", "2024-05-01"] * 100,
        site=["west", ""] * 200,
        blank="",
    )
    holey.to_csv("in.csv", index=False)
    printed = run("impute", "in.csv", "--output", "out.csv", "--column", "Rank=label")
    kinds = dict(line.split()[:2] for line in printed.splitlines()[1:-1])
    assert [name for name in kinds if kinds[name] == "number"] == ["age", "pay", "bonus"]
    assert [name for name in kinds if kinds[name] == "keep"] == ["key", "row", "day", "blank"]
    given, filled = texts("in.csv"), texts("out.csv")
    assert list(filled) == list(given)
    assert ((filled == given) | (given == "")).all(axis=None)
    assert filled[["day", "blank"]].equals(given[["day", "blank"]])
    assert set(filled["site"]) == {"west"}
    assert filled["age"].str.fullmatch(r"\d\d").all()
    assert filled["pay"].str.fullmatch(r"\d\d\.\d\d?").all()
    assert (filled["bonus"][given["bonus"] == ""] == "0").mean() > 0.85
    assert (filled["job"] == truth["job"])[given["rank"] != ""].all()
    assert (filled.groupby("job")["rank"].nunique() == 1).all()
    asked = (given["pay"] == "") & (given["age"] != "") & (given["job"] != "")
    assert (filled["pay"].astype(float) - truth["pay"])[asked].std() < 0.3 * truth["pay"].std()


@pytest.mark.parametrize(
    "template",
    [
        "sky,coat\n{rows}rain,{yes}\n{sun},no",
        "\ufeffsky;coat\r\n{rows}\r\nrain;{yes}\r\n{sun}; no \r\n\r\n",
        'My "own" list\n\n"sky",coat,\n{rows}"rain",{yes},\n{sun},"no",\n',
        "sep=|\nsky|coat\n{rows}rain|{yes}\n",
        'sky,coat,id\n{rows}rain,{yes},"a,""b""\n\nc"\n{sun},no,=1+1\n',
        "{rows}rain\t{yes}\n",
    ],
)
@pytest.mark.filterwarnings("ignore:line 1 was read as a row")
def test_nothing_but_the_holes_changes(impute, template):
    separator = next((mark for mark in ";|\t" if mark in template), ",")
    end = "," * ("id" in template) + ("\r\n" if "\r" in template else "\n")
    rows = f"rain{separator}yes{end}sun{separator}no{end}" * 12
    filled = impute(template.format(rows=rows, yes="NA", sun=""))
    assert filled == template.format(rows=rows, yes="yes", sun="sun")


@pytest.mark.parametrize(
    ("style", "pattern"),
    [
        (lambda x: f"{x:.1f}".replace(".", ","), r"\d+,\d"),
        (lambda x: f"${x:,.2f}", r"\$\d,\d{3}\.\d\d"),
        (lambda x: f"{x:,.0f}".replace(",", "."), r"\d\.\d{3}"),
        (lambda x: f"{x / 100:.1f}%", r"\d\d\.\d%"),
        (lambda x: f"{x:.1f} mm", r"\d{4}\.\d mm"),
        (lambda x: f"{round(x)}.0", r"\d{4}\.0"),
        (lambda x: f"{x * 1e-12:.3e}", r"0\.0{8}\d+"),
    ],
)
def test_a_number_is_written_as_its_column_is(impute, style, pattern):
    sizes = np.random.default_rng(0).uniform(500, 3000, 60)
    rows = "".join(f"{size:.0f};{style(size)}\n" for size in sizes)
    last = impute(f"size;price\n{rows}2000;\n").splitlines()[-1]
    assert pd.Series([last]).str.fullmatch("2000;" + pattern).all()
    digits = "".join(filter(str.isdigit, last[5:])).lstrip("0").ljust(3, "0")
    assert 180 <= int(digits[:3]) <= 220


def test_markers_spellings_and_stray_texts(impute):
    table = "region,pay\n" + "".join(f"NA,{100 + i}\nEU,{i}.5\n" for i in range(30))
    assert impute(table + ",110\nEU,-999\n", "--unknown", "-999").splitlines()[-2] == "NA,110"
    assert 0 < float(texts("out.csv")["pay"].iloc[-1]) < 30
    with pytest.warns(UserWarning, match="nothing is learned from '<5'"):
        assert impute(table + "EU,<5\n").endswith("EU,<5\n")
    with pytest.warns(UserWarning, match="yes, YES were read as one label"):
        assert impute(PAIRS + ",YES\n").endswith("rain,YES\n")
    assert impute(PAIRS + "hail,YES\n" * 5 + ",YES\n", "--exact_labels").endswith("hail,YES\n")
    with pytest.warns(UserWarning, match="1 rows were empty"):
        assert impute(PAIRS + "sun,no\n,\n").endswith("sun,no\nsun,no\n")


def test_formats_convert_and_parquet_keeps_its_types(run):
    holey = with_holes(people(120))
    columns = {
        "job": pa.array(holey["job"]).cast(pa.string()).dictionary_encode(),
        "rank": pa.array(holey["rank"], pa.int8()),
        "age": pa.array(holey["age"], pa.uint16()),
        "pay": pa.array(holey["pay"]).cast(pa.float32()),
        "price": pa.array(holey["pay"]).cast(pa.decimal128(6, 2)),
        "union": pa.array(holey["union"]),
        "code": pa.array(["007", "1E2", None] * 40),
        "day": pa.array([0, None, 5] * 40, pa.date32()),
    }
    pyarrow.parquet.write_table(table := pa.table(columns), "in.parquet")
    run("impute", "in.parquet", "--output", "out.parquet")
    filled = pyarrow.parquet.read_table("out.parquet")
    assert filled.schema == table.schema
    assert [name for name in columns if filled[name].null_count] == ["day"]
    for before, after in zip(table.to_pylist(), filled.to_pylist(), strict=True):
        assert all(after[name] == value for name, value in before.items() if value is not None)
    run("impute", "in.parquet", "--output", "out.tsv")
    assert texts("out.tsv", sep="\t")["code"].tolist() == filled["code"].to_pylist()
    run("impute", "out.tsv", "--output", "again.parquet", "--confidence")
    again = pd.read_parquet("again.parquet")
    assert again["age"].tolist() == filled["age"].to_pylist()
    assert again["code"].tolist() == filled["code"].to_pylist()
    assert again["age_low"].isna().all()


def test_check_reports_each_column_beside_the_mode_or_mean(run, tmp_path):
    people().rename(columns={"union": "[b]$x^$"}).to_csv("in.csv", index=False)
    report = run("impute", "in.csv", "--check").split("mode or mean")[1].splitlines()[1:-1]
    scores = {line.split()[0]: [float(x.rstrip("%")) for x in line.split()[-2:]] for line in report}
    assert list(scores) == ["job", "rank", "age", "pay", "bonus", "[b]$x^$"]
    assert scores["job"][0] > 90 > 60 > scores["job"][1]
    assert scores["pay"][0] < scores["pay"][1] / 2
    assert scores["[b]$x^$"][0] < 90  # it is partly noise, so it was really hidden
    assert (tmp_path / "in.check.png").read_bytes().startswith(b"\x89PNG")


def test_a_saved_model_serves_every_command(run, impute):
    holey = with_holes(people(150)).assign(name=[f"n{row}" for row in range(150)])
    first = impute(holey.to_csv(index=False), "--save_model", "m.json", "--confidence")
    assert impute(holey.to_csv(index=False), "--model", "m.json", "--confidence") == first
    with pytest.warns(UserWarning, match="has not seen 'cook'|lacks the model's columns age"):
        later = impute("note;pay;RANK;job\nx;61,25;;JUDGE\ny;;2;cook\n", "--model", "m.json")
    assert pd.Series([later]).str.contains(r"x;61,25;4;JUDGE\ny;\d\d,\d\d;2;cook").all()

    holey.to_csv("rows.csv", index=False)
    run("solve", "m.json", "rows.csv", "--output", "answers.csv")
    answers, given = texts("answers.csv"), texts("rows.csv")
    assert (answers["status"] == "optimal").mean() > 0.9
    assert ((answers[list(given)] == given) | (given == "")).all(axis=None)
    impute(holey.to_csv(index=False), "--model", "m.json", "--fill", "joint")
    assert texts("out.csv").equals(answers[list(given)])
    mean = answers["log_score"].astype(float).mean()
    assert f"{mean:.6f}" in run("score", "m.json", "answers.csv")
    run("sample", "m.json", "--rows", 300, "--output", "drawn.csv")
    assert abs(pd.read_csv("drawn.csv")["pay"].mean() - holey["pay"].mean()) < 3
    brief = "--data.samples", 16, "--data.held_out_samples", 8, "--trainer.max_epochs", 1
    run("fit", "--model_file", "m.json", "--data.train", "rows.csv", "--run_dir", "r", *brief)
    ckpt = "r/checkpoints/last.ckpt"
    run("predict", "--ckpt_path", ckpt, "--queries", "rows.csv", "--output", "again.csv")
    assert texts("again.csv").equals(answers)


def test_another_kind_of_model_fills_too(impute, refused):
    stored = ROOT / "tests/fixtures/version_1"
    for name in ("cutset.json", "made.safetensors"):
        rain = ["no", "yes"][load_model(stored / name).log_score([[0, 0, 1], [1, 0, 1]]).argmax()]
        filled = impute("rain,sprinkler,wet\n,no,yes\n", "--model", stored / name)
        assert filled.endswith(f"\n{rain},no,yes\n")
    words = "impute", "in.csv", "--output", "o.csv", "--confidence", "--model", stored / name
    assert "need a circuit" in refused(*words)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (PAIRS, [], "expected --output, --save_model or --check"),
        (PAIRS, ["--output", "o.xlsx"], "ends in .csv, .tsv or .parquet"),
        (PAIRS, ["--output", "-"], "ends in .csv, .tsv or .parquet"),
        (PAIRS, ["--save_model", "m.csv"], "ends in .json"),
        (PAIRS, ["--check", "--column", "skye=keep"], "a column among sky, coat, found 'skye'"),
        (PAIRS + "rain,yes,more\n", ["--check"], "line 26: expected 2 cells, found 3"),
        ("a,a\n" + PAIRS[9:], ["--check"], "'a' occurs more than once"),
        ("", ["--check"], "expected rows"),
        (
            "a,b\n" + "".join(f"x,{i}.5\n" for i in range(30)) + "all,450\n",
            ["--check"],
            "row of totals",
        ),
        ("a,b\n", ["--check"], "expected rows"),
        ("0," * 10_001 + "0\n", ["--check"], "past the limit of 10,000"),
    ],
    ids=range(11),
)
def test_bad_input(refused, tmp_path, text, flags, message):
    (tmp_path / "in.csv").write_text(text)
    assert message in refused("impute", "in.csv", *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: d["trees"][0].update(emissions="AAAA"),
        lambda d: d["trees"][0].update(parents=[1, 0, -1, 2, 2, 2]),
        lambda d: d["trees"][0].update(states=3),
        lambda d: d.update(trees=[]),
        lambda d: d.update(version=99),
        lambda d: d["variables"]["reading"]["bins"]["pay"]["lows"].pop(),
        lambda d: d["variables"]["reading"]["bins"].update(
            job=d["variables"]["reading"]["bins"]["pay"]
        ),
        lambda d: d["filling"].update(temperatures=[0] * 6),
        lambda d: d["filling"]["gaussian"].update(precision=np.zeros((3, 3)).tolist()),
        lambda d: d["filling"].update(neighbours={"sharpness": 1, "weight": 1, "rows": [[99] * 6]}),
    ],
)
def test_a_damaged_model_is_refused(refused, tmp_path, damage):
    document = json.loads((ROOT / "tests/fixtures/version_1/hidden_trees.json").read_text())
    damage(document)
    (tmp_path / "m.json").write_text(json.dumps(document))
    assert "m.json: " in refused("impute", "in.csv", "--check", "--model", "m.json")


def test_unusual_headers(impute):
    rows = "".join(f'"{row + 1}",{line}\n' for row, line in enumerate(PAIRS.splitlines()[1:]))
    from_r = impute(f'"sky","coat"\n{rows}"25",sun,NA\n', "--confidence")
    assert from_r.startswith('"sky","coat",sky_confidence,coat_confidence\n"1",rain,yes,,\n')
    assert '"25",sun,no,,0.9' in from_r
    impute(PAIRS.replace("coat", '"rain\ncoat"') + "sun,\n", "--confidence")
    assert list(texts("out.csv")) == [
        "sky",
        "rain\ncoat",
        "sky_confidence",
        "rain\ncoat_confidence",
    ]
    titled = "A title\n" + "0,1\n1,0\n" * 9
    assert impute(titled.replace("0,1", "0,", 1)) == titled


@pytest.mark.parametrize("typed", ['"5,500"', "5.500", '"5500,0"', "5500"])
def test_a_later_files_numbers_are_read_by_the_learned_range(run, impute, typed):
    rows = "".join(f"small,{3000 + 9 * i}\nbig,{5300 + 9 * i}\n" for i in range(40))
    impute("size,mass\n" + rows, "--save_model", "m.json")
    impute(f"size,mass\n,{typed}\nsmall,\n", "--model", "m.json")
    filled = texts("out.csv")
    assert filled["size"][0] == "big"
    assert re.fullmatch(r"3[.,]?\d{3}(,0)?", filled["mass"][1])
    if "." not in typed:
        assert run("solve", "m.json", "in.csv").splitlines()[1].startswith("big")


def test_lists_bytes_and_long_numbers_pass_through(run, impute):
    columns = {
        "sky": ["a", "b", None] * 4,
        "tags": [["t", "a"], None] * 6,
        "raw": [b"\xff", None] * 6,
    }
    pyarrow.parquet.write_table(pa.table(columns), "in.parquet")
    run("impute", "in.parquet", "--output", "out.parquet")
    filled = pyarrow.parquet.read_table("out.parquet").to_pydict()
    assert {**filled, "sky": columns["sky"]} == columns
    pd.DataFrame({"sky": columns["sky"], "sum": "999999999999999.99"}).to_csv("in.csv", index=False)
    run("impute", "in.csv", "--output", "out.parquet")
    assert set(pd.read_parquet("out.parquet")["sum"]) == {"999999999999999.99"}
