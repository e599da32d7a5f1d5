import pytest

from tomolens.core.errors import TomolensError
from tomolens.core.settings import read_toml
from tomolens.io.tables import read_csv, write_csv


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "@x", "-2+3", "'=x", '폐, "a"', -3.5, "-1e3", None]
    write_csv(tmp_path / "t.csv", ["n", "cell"], [{"n": 1, "cell": cell} for cell in cells])
    lines = (tmp_path / "t.csv").read_text(encoding="utf-8-sig").splitlines()
    assert lines[1:4] + lines[6:] == ["1,'=1+1", "1,'@x", "1,'-2+3", "1,-3.5", "1,-1e3", "1,"]
    assert [row["cell"] for row in read_csv(tmp_path / "t.csv")] == [str(cell or "") for cell in cells]


@pytest.mark.parametrize("separator", ",;\t")
def test_files_as_spreadsheets_save_them(tmp_path, separator):
    content = "\ufeff\r\n Case ID ,SCORE,\r\n\r\n a ,1,\r\n,,\r\nb\r\n".replace(",", separator)
    (tmp_path / "t.csv").write_bytes(content.encode())
    assert read_csv(tmp_path / "t.csv", ["case_id"]) == [
        {"case_id": "a", "score": "1"},
        {"case_id": "b", "score": ""},
    ]


@pytest.mark.parametrize("above", ["sep=;\n", "Nodules, read in 2020;\n;\n", '"A title\nof two lines"\n'])
def test_what_stands_above_the_header_is_passed_over(tmp_path, above):
    (tmp_path / "t.csv").write_text(f'{above}"Case";Size mm\na;1,5\n')
    (row,) = read_csv(tmp_path / "t.csv", ["case"], ["size_mm"])
    assert (row["case"], row.number("size_mm"), row.line) == ("a", 1.5, above.count("\n") + 2)


def test_a_separator_line_needs_no_known_column(tmp_path):
    (tmp_path / "t.csv").write_text("sep=,\npath,series\na,2\n")
    assert read_csv(tmp_path / "t.csv") == [{"path": "a", "series": "2"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"b,c\n", "line 1: no column named a"),
        (b"a,A\n", "twice"),
        (b"1,2\na,b\n3,4\n", "line 1: this row lies above the header"),
        (b"a,b\n\n1,2,5\n", "line 3: 3 cells"),
        (b'a,b\n1,"2\n', "line 2"),
        (b"a\ncaf\xe9\n", "line 2: not UTF-8"),
    ],
)
def test_errors_name_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(TomolensError, match=cause):
        read_csv(tmp_path / "t.csv", ["a"])


def test_a_header_is_found_under_a_title_by_any_of_its_names(tmp_path):
    (tmp_path / "a.csv").write_text("My cohort\n\nFolder;series\np1;2\n")
    assert read_csv(tmp_path / "a.csv", any_of=("path", "folder")) == [{"folder": "p1", "series": "2"}]
    with pytest.raises(TomolensError, match="needs a header with a column named path"):
        read_csv(tmp_path / "a.csv", any_of=("path",))


def test_a_huge_table_or_settings_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("tomolens.io.tables.MAX_TABLE_CHARACTERS", 10**6)
    (tmp_path / "huge").write_text("#" * (10**6 + 1))
    for reader in (read_csv, read_toml):
        with pytest.raises(TomolensError, match="limit"):
            reader(tmp_path / "huge")


def test_a_row_of_totals_is_not_taken_for_data(tmp_path):
    (tmp_path / "a.csv").write_text("name,x\na,1\nb,2\nTotal,3\n")
    with pytest.raises(TomolensError, match="line 4: this looks like a row of totals"):
        read_csv(tmp_path / "a.csv", numeric=("x",))
