"""Tables of samples: the plain ones that pandas opens itself, and those that numpy saves."""

import numpy as np
import pandas as pd
import pytest

from bci_models.base import UserError
from bci_stream.dsp.setup import Setup
from bci_stream.recordings import text_rows
from bci_stream.recordings.exports import read_export
from bci_stream.recordings.text import read_samples


@pytest.fixture(scope="module")
def rows():
    """More than the 5 MB from which pandas reads on several cores. Only late rows have a marker."""
    table = pd.DataFrame(np.random.default_rng(0).normal(0, 20, (1000, 3)))
    lines = table.assign(marker="").to_csv(index=False, header=False).splitlines() * 100
    lines[-50] += "left"
    return lines


def write(path, rows, ending):
    path.write_text(ending.join(["A title in µV", "C3,Cz,C4,marker", *rows, ""]), "utf-8-sig", newline="")
    return path


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
def test_a_large_table_reads_the_same_by_either_route(rows, ending, tmp_path, monkeypatch):
    path = write(tmp_path / "t.csv", rows, ending)
    table = read_samples(path)
    monkeypatch.setattr(text_rows, "_is_plain", lambda *_: False)
    pd.testing.assert_frame_equal(table.cells, read_samples(path).cells)
    assert len(table) == len(rows)
    assert table.texts(3)[-50] == "left"


@pytest.mark.parametrize(("row", "n_found"), [("1,2", 2), ("1,2,3,4,5", 5)])
def test_a_faulty_row_deep_in_a_large_table_is_named(rows, row, n_found, tmp_path):
    path = write(tmp_path / "t.csv", [*rows[:70_000], row, *rows[70_000:]], "\n")
    with pytest.raises(UserError, match=f"line 70003: expected . columns, but found {n_found}. "):
        read_samples(path)


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_the_header_that_numpy_saves_as_a_comment_is_read(separator, tmp_path):
    names = ["time", "C3", "C4"]
    np.savetxt(tmp_path / "t.txt", np.full((5, 3), 2.5), delimiter=separator, header=separator.join(names))
    table = read_samples(tmp_path / "t.txt")
    assert (table.header, len(table)) == (names, 5)


@pytest.mark.parametrize("comment", ["reference is Cz", "between C3 and C4", "C3 and C4", "channels: C3 C4"])
def test_another_comment_is_no_header(comment, tmp_path):
    np.savetxt(tmp_path / "t.txt", np.full((5, 3), 2.5), header=comment)
    assert read_samples(tmp_path / "t.txt").header == []


def test_a_table_with_a_row_for_each_channel_is_named_as_such(tmp_path):
    np.savetxt(tmp_path / "t.csv", np.random.default_rng(0).normal(0, 20, (3, 1100)), delimiter=",")
    with pytest.raises(UserError, match=r"1,100 columns.*Transpose it"):
        read_export(tmp_path / "t.csv", Setup())
