import pytest

from anympe_lightning import InputError
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables.query_files import read_queries
from anympe_lightning.formats.tables.training_rows import read_training_rows

CLEAN = "size,sold,stars\nlow,yes,1\nhigh,no,5\nlow,no,3\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "Sales in May\n\n" + CLEAN.replace(",", ";") + ";;\n",
        "Sales,,\n,,\n" + CLEAN.replace("\n", ",\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "2024\n" + CLEAN,
        ",My survey,\n" + CLEAN,
        '"Big" survey\n' + CLEAN,
        "size,sold,stars\nlow,yes,1,\nhigh,no,5,\nlow,no,3,\n",
        "".join(",," + line for line in CLEAN.splitlines(True)),
        "id,size,sold,stars\na,low,yes,1.0\nb,high,no,5.0\nc, LOW ,no,3.0\n",
    ],
)
@pytest.mark.filterwarnings("ignore:.*one label")
def test_training_rows_keep_names_and_labels(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    variables, rows = read_training_rows(tmp_path / "t.csv")
    labels = [["high", "low"], ["no", "yes"], "135"]
    assert variables == Variables([2, 2, 3], ["size", "sold", "stars"], labels)
    assert rows.tolist() == [[1, 1, 0], [0, 0, 2], [1, 0, 1]]


def test_training_rows_without_a_header_or_with_gaps(tmp_path):
    (tmp_path / "t.csv").write_text("a,0\nb,0\na,\n")
    variables, rows = read_training_rows(tmp_path / "t.csv")
    assert variables.labels == (("a", "b"), ("0", "1"))
    assert rows.tolist() == [[0, 0], [1, 0], [0, -1]]


def read(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text)
    return read_training_rows(tmp_path / "t.csv", **options)


@pytest.mark.parametrize(
    ("text", "line", "names"),
    [
        ("married,age\nmarried,old\nsingle,young\nsingle,old\n", 1, ("married", "age")),
        ("Exported,May\nsmoker,risk\nyes,low\nno,high\nyes,high\n", 2, ("smoker", "risk")),
        ("maybe,0\nyes,0\nno,1\n", 0, ("x0", "x1")),
        ("2023,2024\n0,1\n1,0\n1,1\n", 1, ("2023", "2024")),
    ],
)
def test_an_unclear_header_is_asked_for(tmp_path, text, line, names):
    with pytest.raises(InputError, match="may be the header.*--header"):
        read(tmp_path, text)
    variables, rows = read(tmp_path, text, header_line=line)
    assert (variables.names, len(rows)) == (names, 3)


def test_words_read_as_a_row_are_reported(tmp_path):
    with pytest.warns(UserWarning, match="line 1 was read as a row"):
        assert len(read(tmp_path, "a,b\nyes,low\na,b\nno,high\n")[1]) == 4


def test_pandas_default_names_and_index(tmp_path):
    variables, rows = read(tmp_path, ",0,1,2\n0,1,0,1\n1,0,0,1\n2,1,1,0\n")
    assert variables.names == ("0", "1", "2")
    assert rows.tolist() == [[1, 0, 1], [0, 0, 1], [1, 1, 0]]
    assert (read_queries(tmp_path / "t.csv", variables).evidence == rows).all()


def test_distinct_numbers_stay_distinct_and_merged_words_are_reported(tmp_path):
    text = 'price,code,gene\n"1,000",12345678901234567,AA\n1,12345678901234568,aa\n'
    with pytest.warns(UserWarning, match="column gene: AA, aa were read as one label"):
        variables, _ = read(tmp_path, text)
    assert variables.labels[:2] == (("1", "1,000"), ("12345678901234567", "12345678901234568"))
