import csv
import re

import numpy as np
import pytest
from hypothesis import given

from anympe_lightning import InputError
from anympe_lightning.core.answers import judge
from anympe_lightning.core.queries import joined
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables.answer_files import write_batches
from anympe_lightning.formats.tables.query_files import query_batches, read_queries
from tests.formats.test_model_files import garbled
from tests.properties import seeds

VARIABLES = Variables([2, 3, 2], ["rain", "wind speed", "x"], [["no", "yes"], "012", "01"])
CLEAN = "rain,wind speed,x\nyes,,1\n,,\nno,2,\n"
EXPECTED = [[1, -1, 1], [-1, -1, -1], [0, 2, -1]]


def read(tmp_path, text, variables=VARIABLES, **options):
    (tmp_path / "q.csv").write_bytes(text.encode())
    return read_queries(tmp_path / "q.csv", variables, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.upper(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Weather queries\n\n" + CLEAN,
        "Weather queries,,\n,,\n" + CLEAN,
        "Weather, by station, in May\nExported:,Monday\n" + CLEAN,
        "".join(",," + line for line in CLEAN.splitlines(True)),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.split("\n", 1)[1],
        "Weather queries\n" + CLEAN.split("\n", 1)[1],
        "x,rain,wind speed\n1.0,yes,?\nNA,NaN,n/a\n,no,2.0",
        'rain;wind speed;x\n"yes";;1,0\n;;\nno;2,00;\n',
        "rain,wind speed,x\nyes,,TRUE\n,,\nno,2,\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text).evidence.tolist() == EXPECTED


def test_absent_columns_are_unknown_and_no_query_is_dropped(tmp_path):
    assert read(tmp_path, "x\n1\n\n0\n").evidence.tolist() == [[-1, -1, 1], [-1] * 3, [-1, -1, 0]]
    assert read(tmp_path, ",,\nyes,,\nno,1,1\n").evidence[:, 0].tolist() == [-1, 1, 0]
    assert read(tmp_path, ",,,\nyes,,,\n").evidence[:, 0].tolist() == [-1, 1]
    assert read(tmp_path, "Queries, May\nx\n1\n\n0\n").evidence[:, 2].tolist() == [1, -1, 0]


def test_ids_are_carried_as_written(tmp_path):
    queries = read(tmp_path, "ID,x,site\n007,1,a\n008,,b\n", carry=["site"])
    assert {k: v.tolist() for k, v in queries.carried.items()} == {
        "ID": ["007", "008"],
        "site": ["a", "b"],
    }


def test_accents_match_however_they_are_composed(tmp_path):
    variables = Variables([2], ["caf\u00e9"], [["no", "s\u00ed"]])
    assert read(tmp_path, "cafe\u0301\nsi\u0301\n", variables).evidence.tolist() == [[1]]


def test_a_label_beats_a_mark_for_unknown(tmp_path):
    variables = Variables([3, 2], ["region", "b"], [["EU", "NA", "eu"], "01"])
    assert read(tmp_path, "region,b\nNA,NA\neu,\n", variables).evidence.tolist() == [
        [1, -1],
        [2, -1],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found an empty file"),
        (CLEAN + "maybe,1,1\n", "line 5, column rain: expected one of no, yes"),
        (CLEAN + "no,1.5,1\n", "line 5, column wind speed: expected one of 0, 1, 2"),
        (CLEAN + "no,1\n", "line 5: expected 3 cells, found 2"),
        (CLEAN + "no,1,1,1\n", "line 5: expected 3 cells, found 4"),
        (CLEAN + '"no,1,1\n', "malformed CSV"),
        ("rain,snow\nyes,1\n", "line 1: column 2: expected a variable of the model"),
        ("a,b,c\nyes,1,1\n", "line 1: column 1: expected a variable of the model"),
        ("rain,RAIN\nyes,no\n", "occurs twice"),
        ("rain,,x\nyes,1,1\n", "line 2: column 2 has no name"),
        ("yes,1\n", "line 1: expected a header that names variables, or 3 cells"),
        ("yes\nyes,1,1\n", "line 1: expected a header that names variables, or 3 cells"),
        ("status,rain\nopen,yes\n", "found 'status'"),
        ("maybe,,\nyes,1,1\n", "line 1, column rain"),
    ],
)
def test_faults_name_the_line_and_column(tmp_path, text, message):
    with pytest.raises(InputError, match="q.csv: .*" + re.escape(message)):
        read(tmp_path, text)


def test_fuzzed_queries_are_read_or_refused(tmp_path):
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(400):
        try:
            assert (read(tmp_path, garbled(CLEAN, rng)).evidence < VARIABLES.sizes).all()
        except InputError:
            refusals += 1
    assert 40 < refusals < 400


def test_formulas_stay_text_and_read_back(tmp_path):
    variables = Variables([4, 2], ["=cmd()", "status"], [["@a", "+b", "-1", "'=c"], ["a,b", 'q"']])
    rows = np.array([[0, 0], [1, 1], [2, 0], [3, 1]], np.int16)
    answers = judge(rows, rows, np.zeros(4), np.full(4, np.nan))
    write_batches(
        tmp_path / "a.csv", variables, [(answers, {"id": np.array(["=1", "2", "3", "4"])})]
    )
    table = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert table[0] == ["id", "'=cmd()", "status", "log_score", "upper_bound", "mpe_status"]
    assert [line[1] for line in table[1:]] == ["'@a", "'+b", "-1", "''=c"]
    assert table[1][0] == "'=1"
    again = read_queries(tmp_path / "a.csv", variables)
    assert (again.evidence == rows).all()
    assert again.carried["id"][0] == "=1"


@given(seed=seeds)
def test_small_batches_read_as_one_does_whichever_are_plain(tmp_path, seed):
    rng, variables = np.random.default_rng(seed), Variables([2, 3, 12])
    separator, end = rng.choice(list(",;\t")), rng.choice(["\n", "\r\n", "\r"])
    lines = [separator.join(["x2", "id", "x0", "x1"])]
    for row in range(120):
        cells = [str(rng.integers(12)), f" é{row}", rng.choice(["", "0", "1", "NA", " 1"]), "2"]
        if rng.random() < 0.04:
            cells[1] = rng.choice([f'"a{separator}{end}b"', "'=1"])
        lines += [separator.join(cells), *[""] * (rng.random() < 0.02)]
    (path := tmp_path / "q.csv").write_bytes(end.join(lines).encode())
    (whole,), parts = query_batches(path, variables, 200), list(query_batches(path, variables, 8))
    assert [len(part.evidence) for part in parts] == [8] * 15
    assert (joined(parts).evidence == whole.evidence).all()
    assert joined(parts).carried["id"].tolist() == whole.carried["id"].tolist()
    for fault in ["1", separator.join("1a12x"), separator.join("1a13")]:
        path.write_bytes(end.join([*lines, fault]).encode())
        with pytest.raises(InputError, match=f"line {len(path.read_text().splitlines())}[:,]"):
            list(query_batches(path, variables, 8))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_any_label_comes_back_from_its_answer(tmp_path, name):
    labels = ["a\rb", "c\nd", 'say "e"', "f,g", "h\ti", "ü"]
    variables = Variables([6, 6], ["x\ry", "z"], [labels, labels])
    rows = np.int16([[state, 5 - state] for state in range(6)] + [[-1, 0]])
    write_batches(tmp_path / name, variables, [(rows, {})])
    with open(tmp_path / name, newline="", encoding="utf-8") as file:
        found = list(csv.reader(file, delimiter="\t" if name == "a.tsv" else ","))
    assert found == [["x\ry", "z"], *([[*labels, ""][cell] for cell in row] for row in rows)]
    assert (read_queries(tmp_path / name, variables).evidence == rows).all()
