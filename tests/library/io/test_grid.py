"""Finding the table among padding, rows of units and empty rows."""

import io

import pandas as pd
import pytest

from jointfit.errors import InputError
from tests.support.files import (
    CLEAN,
    as_csv,
    fit,
    values,
    warned,
    workbook,
)


@pytest.mark.parametrize(
    "text",
    [
        "y;x;;,,,\n1,5;2,1;;\n2,5;3,4;;,\n;;;,,,\n;;;,,,\n",
        "y;x,,\n1,5;2,1\n2,5;3,4,,\n",
        "y;x,, \n1,5;2,1,, \n2,5;3,4,, \n",
        "y,x;;\n1.5,2.1;;\n2.5,3.4;;\n;;\n",
    ],
)
def test_lines_padded_with_another_separator(read, encode, text):
    dataset = read(text)
    assert (dataset.frames[0].names, dataset.labels.y.tolist()) == (["x"], [1.5, 2.5])
    assert values(dataset) == encode(dataset, text) == [[2.1], [3.4]]


@pytest.mark.parametrize(
    "units", [",$,km,", ",-,[km],-", ",-,,", "-,kg,-,", "string,float,float,float"]
)
@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_row_of_units_is_passed_over(read, encode, units, form):
    content = CLEAN.replace("\n", f"\n{units}\n", 1)
    if form == "xlsx":
        content = workbook(rents=pd.read_csv(io.StringIO(content)))
    dataset = read({"rows": content})
    assert (values(dataset), dataset.task_names) == (values(read(CLEAN)), ("Zürich", "Bern"))
    assert warned(dataset, " 2 describes the columns")
    assert encode(dataset, {"rows": content}) == encode(dataset, CLEAN)


def test_a_row_of_types_that_could_be_data_is_named_as_the_cause(read):
    with pytest.raises(InputError, match=r"line 2.*If the row describes the columns"):
        read("task,x,kind,y\n,,text,class\na,1,u,yes\na,2,v,no\n")


def test_a_mistyped_first_row_is_no_row_of_units(read, encode):
    with pytest.raises(InputError, match="line 2, column 'a'"):
        encode(read(CLEAN), "task,a,b\nZürich,one,two\nBern,1,2\n")


@pytest.mark.parametrize(
    ("columns", "content", "place"),
    [
        ("a,b", "a,b\n1,2\n,\n3,4\n", "line 3"),
        ("a,b", "a,b\n1,2\n3,4\n,,,\n", "line 4"),
        ("a,b", workbook(new=pd.DataFrame({"a": [1, None, 3], "b": [2, None, 4]})), "row 3"),
        ("a", "a\n1\n\n3\n\n", "line 3"),
        ("a,b", ",\n1,2\n3,4\n", "line 1"),
    ],
    ids=["csv", "at the end", "xlsx", "one column", "no header"],
)
def test_an_empty_row_to_predict_is_warned_of(read, answer, columns, content, place):
    table = pd.DataFrame({"a": [1.5, 2, 3], "b": [2.5, 1, 7], "y": [1.5, 2, 4]})
    reply = answer(fit(read(as_csv(table[[*columns.split(","), "y"]]))), {"rows": content})
    assert len(reply.predictions) == 2
    assert warned(reply, f"{place} is empty")


@pytest.mark.parametrize(
    ("rows", "lines"), [(",Weight,Sort,Kept\n,kg,,\n", [2, 3]), (",kg,,class\n", [2])]
)
def test_titles_and_units_above_classes(read, rows, lines):
    data = "a,1,u,yes\na,2,v,no\nb,3,u,yes\n"
    if len(lines) > 1:
        data = data.replace("yes", "1.5").replace("no", "2.5")
    dataset = read(f"task,x,kind,y\n{rows}{data}")
    assert values(dataset) == [[1], [2], [3]]
    assert [int(w.split()[2]) for w in dataset.warnings if "describes" in w] == lines
