"""Zips, compressed files and partitioned folders."""

import bz2
import io
import zipfile

import pytest

from tests.support.files import (
    CLEAN,
    as_csv,
    fit,
    flats,
    sizes,
    values,
    warned,
    zipped,
)


@pytest.mark.parametrize("by", [["region", "task"], ["region"]])
def test_the_folders_of_a_partitioned_table_are_columns(read, answer, tmp_path, by):
    table = flats().assign(region=["north east", "south", "a/b"] * 8)
    table.to_parquet(folder := tmp_path / "rents", partition_cols=by)
    files = {str(p.relative_to(tmp_path)): p.read_bytes() for p in folder.rglob("*.parquet")}
    dataset, clean = read({"rents.zip": zipped(files)}), read(as_csv(table))
    assert sizes(dataset) == sizes(clean)
    assert sorted(dataset.frames[0].strings[-1].values) == ["a/b", "north east", "south"]
    expected = pytest.approx(sorted(answer(fit(clean), as_csv(table)).predictions))
    assert sorted(answer(fit(dataset), as_csv(table)).predictions) == expected
    assert sorted(answer(fit(clean), {"new.zip": zipped(files)}).predictions) == expected


def test_partitions_without_a_task_are_one_table(read):
    files = {f"year={year}/part-0.csv": "a,y\n1.5,2\n" for year in (2023, 2024)}
    dataset = read({"rents.zip": zipped(files)})
    assert (sizes(dataset), values(dataset)) == ({"rents": 2}, [[1.5, 2023], [1.5, 2024]])


def unflagged(name):
    """A zip whose one name has these bytes, with no word on their encoding."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("#" * len(name) + ".csv", "a,y\n1.5,2\n")
    return {"a.zip": buffer.getvalue().replace(b"#" * len(name), name)}


@pytest.mark.parametrize("name", ["k\u00f6ln".encode(), "ko\u0308ln".encode(), b"k\x94ln"])
def test_names_in_a_zip(read, answer, name):
    dataset = read(unflagged(name))
    assert dataset.task_names == ("köln",)
    assert bool(dataset.warnings) == (name == b"k\x94ln")
    model = fit(read("task,a,y\nköln,1,2\nbonn,2,3.5\nbonn,3,1\n"))
    assert answer(model, unflagged(name)).tasks == ["köln"]


@pytest.mark.parametrize("level", [1, 5, 9])
def test_bzip2_at_any_level(read, encode, level):
    files = {"a.csv.bz2": bz2.compress(CLEAN.encode(), level)}
    assert values(read(files)) == values(read(CLEAN))
    assert encode(read(CLEAN), files) == encode(read(CLEAN), CLEAN)


def test_folders_without_column_names_are_not_merged_without_a_word(read):
    files = {f"{folder}/part-0.csv": "a,y\n1.5,2\n" for folder in ("north/a", "south/a", "south/b")}
    assert warned(read({"a.zip": zipped(files)}), "north/a and south/a were read as one task")
