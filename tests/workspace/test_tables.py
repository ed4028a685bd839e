import numpy as np
import polars as pl
import pytest

from lb_assets.errors import InputError
from lb_assets.formats.feature_table import read_numbers
from lb_assets.formats.table import read_text_table, write_tsv
from lb_assets.formats.table_cells import decode_text


def read(path):
    return read_numbers(path, None, read_text_table(path).columns[:1], ["A", "B"])


@pytest.mark.parametrize(
    "text",
    [
        "gene,A,B\nx,1.5,NA\ny,1200,-3\n",
        "Exported today\n\ngene;A;B\nx;1,5;\n;;\ny;1200;-3\n",
        "gene;A;B\nx;1,5;#DIV/0!\ny;1.200,0;-3\nTotal;1 201,5;-3\n",
        'A\tB\nx\t1.5\tn/a\ny\t"1,200"\t-3\n',
    ],
)
def test_a_feature_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    numbers = read(tmp_path / "t.csv")
    assert numbers.ids[:, 1].to_list() == ["x", "y"]
    np.testing.assert_array_equal(numbers.values, [[1.5, np.nan], [1200, -3]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,A,B\nx,1,2\ny,3,high\n", "line 3, column B: 'high' is not a number"),
        ("gene;A;B\nx;1,234;2\ny;3;4\n", "decimal or a thousands comma"),
        ("gene,A,B\nx,1,2\ny,3,4,5\n", "line 3: 4 fields"),
        ("gene,A,B\nx,1,2\ny,3,4\nz,5", "line 4: 2 fields"),
        ("gene,A,A\nx,1,2\n", "two columns named 'A'"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "t.csv")


def test_exported_text_is_never_a_formula(tmp_path):
    write_tsv(tmp_path / "t.tsv", pl.DataFrame({"=id": ["=1+1", "@x", "plain"], "value": [-1.0, float("nan"), 0.0]}))
    assert (tmp_path / "t.tsv").read_text() == "'=id\tvalue\n'=1+1\t-1.0\n'@x\t\nplain\t0.0\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Raë", "Müller", "Zoé Ångström"])
def test_accents_survive_each_encoding(name, encoding):
    text = f"sample,cg01,cg02\n{name},0.1,0.2\n"
    assert decode_text(text.encode(encoding), "t.csv") == text
