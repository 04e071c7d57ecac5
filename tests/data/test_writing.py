import csv
import os

import numpy as np
import pytest

from dppfit._data import Samples, atomic_write, limits, read_samples

AWKWARD = [
    *("a b", "a,b", 'say "hi"', "{}", "", " ", " lead", "trail ", "two\nlines", "cr\r", "a;b"),
    *("=1+1", "+x", "-x", "@x", "\t=x", "'x", "007", "7", "1.0", "1e5", "TRUE", "MARCH1", "NA"),
    *("caf\u00e9", "cafe\u0301", "nul\0", "#dppfit sets", "\ufeff", "0", "1"),
    *("y;=1+1;z", "y;'=1", "5%3B\t@x", "%:a", 'x\n"-1'),
]


@pytest.mark.parametrize("name", ["sets.csv", "sets.csv.gz"])
@pytest.mark.parametrize("counts", [None, [3, 1, 0, 2, 1]])
def test_awkward_labels_come_back_in_order(tmp_path, name, counts):
    sets = [[], AWKWARD[:-1], ["{}"], [""], []]
    samples = Samples.from_sets(sets, items=AWKWARD, counts=counts)
    samples.write(tmp_path / name)
    back = read_samples(tmp_path / name)
    assert back.items == AWKWARD
    assert back.to_sets() == samples.to_sets()


@pytest.mark.parametrize("sets", [[], [[]], [[0, 1], [0, 1]], [[0], [1]], [[0, 1], [0, 2], [1, 2]]])
def test_sets_that_resemble_another_layout_come_back(tmp_path, sets):
    Samples.from_sets(sets, items=4).write(tmp_path / "sets")
    back = read_samples(tmp_path / "sets")
    assert back.items == ["0", "1", "2", "3"]
    assert back.to_sets() == [set(map(str, row)) for row in sets]


def test_real_weights_come_back_exactly(tmp_path):
    table = [1e-12, 1e15, 0, 1 / 3, 1e22, 2, 0, 0]
    Samples.from_table(table).write(tmp_path / "sets")
    assert read_samples(tmp_path / "sets").to_table().tolist() == table


def test_more_sets_than_are_written_at_once(tmp_path):
    X = np.random.default_rng(0).random((70_000, 3)) < 0.4
    Samples.from_indicator(X).write(tmp_path / "sets")
    assert np.array_equal(read_samples(tmp_path / "sets").to_indicator(), X)


def test_no_label_is_a_formula_or_a_changed_value_in_a_spreadsheet(tmp_path):
    labels = ["=1+1", "+x", "-x", "@x", "007", "1-2", "TRUE", "MARCH1"]
    Samples.from_sets([labels], items=labels).write(tmp_path / "sets")
    with open(tmp_path / "sets", newline="") as file:
        assert list(csv.reader(file))[1] == [f"'{label}" for label in labels]


@pytest.mark.parametrize("separator", ",;\t")
def test_no_part_of_a_label_is_a_formula_under_another_separator(tmp_path, separator):
    Samples.from_sets([AWKWARD], items=AWKWARD).write(tmp_path / "sets")
    with open(tmp_path / "sets", newline="", encoding="utf-8") as file:
        cells = [cell.strip() for row in csv.reader(file, delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def test_a_written_file_survives_a_spreadsheet(tmp_path):
    (tmp_path / "sets").write_bytes(b'\xef\xbb\xbf"#dppfit sets";b;a\r\na;;\r\n{};;\r\n')
    back = read_samples(tmp_path / "sets")
    assert (back.items, back.to_sets()) == (["b", "a"], [{"a"}, set()])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#dppfit sets,a\na\nb\n", "line 3 has 'b'"),
        ("#dppfit counted sets,a\na\n", "line 2 .*count"),
    ],
)
def test_a_wrongly_edited_file_is_refused(tmp_path, text, message):
    (tmp_path / "sets").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_samples(tmp_path / "sets")


@pytest.mark.parametrize(
    ("items", "message"),
    [([1, "1"], "the same"), (["\ud800"], "not valid text"), (["a" * 200], "limit")],
)
def test_a_refused_write_leaves_the_old_file(tmp_path, monkeypatch, items, message):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    (tmp_path / "sets").write_text("old")
    with pytest.raises(ValueError, match=message):
        Samples.from_sets([], items=items).write(tmp_path / "sets")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_atomic_write_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    with atomic_write(link) as file:
        file.write(b"new")
        assert target.read_text() == "old"
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)


def test_a_missing_folder_is_reported_with_the_users_path(tmp_path):
    path = tmp_path / "absent" / "sets"
    with pytest.raises(FileNotFoundError) as caught:
        Samples.from_sets([]).write(path)
    assert caught.value.filename == os.fspath(path)
