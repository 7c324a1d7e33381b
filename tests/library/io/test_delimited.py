"""CSV and its kin: separators, encodings, headers and what surrounds the table."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from jointfit.errors import InputError
from tests.support.files import (
    CLEAN,
    fit,
    of_first_release,
    sizes,
    values,
    zipped,
)

SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Rents by town,,,\nExported 2024\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\nBern", "\n,,,\n\nBern"),
    "spaced header": CLEAN.replace("task,a", " Task , a"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,11.25,150,21.5\n",
    "footer": CLEAN + "\nSource: the land registry\n",
    "pandas index": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
    "R row names": pd.read_csv(io.StringIO(CLEAN)).to_csv(sep=" ", index_label=False),
    "id": pd.read_csv(io.StringIO(CLEAN)).to_csv(index_label="customer_id"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped({"a/data.csv": CLEAN, "__MACOSX/a/._data.csv": b"\0"}),
}


@pytest.mark.parametrize("way", SAVED)
def test_an_ordinary_file_reads_as_a_clean_one(read, encode, way):
    dataset = read(SAVED[way])
    assert dataset.task_names == ("Zürich", "Bern")
    assert values(dataset) == [[1.5, 20], [3.5, 45], [2.25, 30], [4, 55]]
    assert dataset.labels.y.tolist() == [3.5, 6, 4.5, 7.5]
    warned = way in ("totals", "footer", "pandas index", "R row names", "id", "cp1252")
    assert bool(dataset.warnings) == warned
    assert encode(read(CLEAN), SAVED[way]) == [[1.5, 20], [2.25, 30], [3.5, 45], [4, 55]]


def test_a_large_csv_reads_as_a_small_one(read):
    X = np.random.default_rng(0).normal(size=(20_000, 4))
    text = pd.DataFrame(X, columns=list("abcy")).to_csv(index=False)
    assert values(read(text)) == X[:, :3].tolist()
    with pytest.raises(InputError, match="line 20002, column 'b'"):
        read(text + "1,12..5,3,4\n")
    for last_lines, number in ("1,12..5,3,4", 20002), ("\n\n1,12..5,3,4\n", 20004):
        with pytest.raises(InputError, match=f"line {number}, column 'b'"):
            read(text + last_lines)


@pytest.mark.parametrize(
    ("text", "labels", "n_rows"),
    [
        ("ham\tSee you at six\nspam\tWin a prize now\nham\tCall me later on\n", "1", 3),
        ("red,n,y,y\nblue,y,y,n\nred,n,n,y\nblue,y,y,y\n", "1", 4),
        ("1,,,,2\n1,2,3,4,5\n2,3,5,7,1\n7,1,1,2,4\n", "-1", 4),
        ("-,2,3\n1,5,2\n4,4,1\n", "3", 3),
        ("x,y\nx,y\no,n\nx,n\no,y\n", "y", 3),
        ("a,b,y\n-,-,-\n1,2,3\n", "y", 2),
        ("0,1\n1,3\n5,2\n", "2", 3),
        ("0,1\n1.5,3.0\n5.0,2.5\n", "1", 2),
        ("colour,size\nred,big\nblue,small\nred,small\n", "2", 3),
    ],
)
def test_the_first_row_is_a_header_only_if_it_is_unlike_the_rest(read, text, labels, n_rows):
    assert sizes(read(text, label_columns=[labels])) == {"data": n_rows}


def test_stray_quotes_in_tab_separated_text_hide_no_rows(read):
    dataset = read(
        'text\ty\n"Great he said loudly\t1\nit is long and wide"\t0\nnothing to see\t1\n'
    )
    assert dataset.labels.y.tolist() == [1, 0, 1]
    assert read('text\ty\n"one line\nand another"\t1\nnothing to see\t0\n').labels.y.tolist() == [
        1,
        0,
    ]


def test_a_quoted_blank_is_a_row_of_a_single_column(read, answer):
    model = fit(read("a,y\n1,2\n2,3.5\n3,1\n"))
    expected = model.predict([{"a": 1}, {"a": None}, {"a": 2}], "data")
    assert answer(model, 'a\n1\n""\n\n2\n').predictions == pytest.approx(expected)


@pytest.mark.parametrize("town", ["Köln", "São", "Málaga", "Èze", "Größe"])
@pytest.mark.parametrize("before", [0, 20_000])
def test_a_lone_accent_in_cp1252_is_intact(read, town, before):
    dataset = read(("task,x,y\n" + "a,1,2\n" * before + f"{town},1,2\n" * 3).encode("cp1252"))
    assert dataset.task_names[-1] == town
    assert dataset.warnings == ["data.csv was read as cp1252. If it is not, set `encoding`."]


@pytest.mark.parametrize(
    ("town", "encoding"),
    [("Şişli", "cp1254"), ("Казань", "windows-1251"), ("東京", "shift_jis"), ("Köln", "mac_roman")],
)
def test_a_stated_encoding_is_used_and_remembered(read, answer, town, encoding):
    text = f"task,x,y\n{town},1,2.5\n{town},2,3.5\nBern,3,4\n"
    dataset = read(text.encode(encoding), encoding=encoding)
    assert (dataset.task_names, dataset.warnings) == ((town, "Bern"), [])
    for rows in (text.encode(encoding), text.encode()):
        assert answer(fit(dataset), rows).tasks == [town, town, "Bern"]


def test_unicode_beside_a_stated_code_page_is_warned_of(read):
    files = {"a.csv": CLEAN.encode("cp1252"), "b.csv": CLEAN.encode()}
    (warning,) = read(files, encoding="cp1252").warnings
    assert warning.startswith("b.csv looks like utf-8, and was read as cp1252")


def test_the_first_models_still_guess_among_their_code_pages(read, answer):
    text = "task,x,y\n" + "Москва,1,2.5\nКазань,2,3.5\n" * 9
    model = fit(of_first_release(read(text)))
    assert answer(model, text.encode("cp1251")).tasks[:2] == ["Москва", "Казань"]


@pytest.mark.parametrize(
    ("town", "encoding"),
    [("Москва", "cp1251"), ("Уфа", "koi8_r"), ("Αθήνα", "cp1253"), ("北京", "gbk")],
)
def test_another_script_is_not_read_as_cp1252(read, answer, town, encoding):
    text = "task,x,y\n" + "a,1,2\n" * 3000 + f"{town},1,2.5\n"
    with pytest.raises(InputError, match="`encoding`"):
        read(text.encode(encoding))
    with pytest.raises(InputError, match="`encoding`"):
        answer(fit(read(text)), text.encode(encoding))


def test_a_wrong_encoding_is_refused(read):
    with pytest.raises(InputError, match="line 2 is not text in utf-8"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")
    with pytest.raises(ValueError, match="not a known text encoding"):
        read(CLEAN, encoding="base64")
