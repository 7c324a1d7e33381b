import pandas as pd
import pytest

from jointfit.errors import InputError
from jointfit.io.options import Source
from jointfit.schema.relations import read_edges, read_order

TASKS = ["visit 1", "visit 2", "007", "NA", "Zürich"]
EDGES = [("visit 1", "007", 0.5), ("007", "NA", 2.0), ("Zürich", "visit 2", 1.0)]
FRAME = pd.DataFrame(EDGES, columns=["from", "to", "weight"])


def read(reader, tmp_path, text, tasks=TASKS):
    (path := tmp_path / "file.csv").write_text(text)
    return reader(Source(path.name, path), tasks, [])


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(index=False),
        FRAME.to_csv(index=False, header=False),
        FRAME.to_csv(),
        FRAME[["weight", "from", "to"]].assign(km=3).to_csv(index=False),
        FRAME.to_csv(index=False, sep=";", decimal=","),
        "Roads\n\n" + FRAME.to_csv(index=False, sep="\t"),
        FRAME.to_json(orient="records"),
    ],
)
def test_edges_as_they_are_saved(tmp_path, text):
    assert read(read_edges, tmp_path, text) == EDGES


def test_edges_in_a_workbook_without_weights(tmp_path):
    FRAME[["from", "to"]].to_excel(path := tmp_path / "edges.xlsx", index=False)
    assert read_edges(Source(path.name, path), TASKS, []) == [(s, t, 1) for s, t, _ in EDGES]


def test_numbered_tasks(tmp_path):
    assert read(read_edges, tmp_path, "0 1\n1 2\n", "012") == [("0", "1", 1), ("1", "2", 1)]
    assert read(read_order, tmp_path, "2\n0\n1\n", "012") == ["2", "0", "1"]


@pytest.mark.parametrize(
    "form", ["{lines}", "Plan\n\ntask\n{lines}\n \n", "Visit name\n{lines}", "{row}"]
)
@pytest.mark.parametrize("tasks", [TASKS, ["visit 1", "visit 2", "visit 3"]])
def test_an_order_as_it_is_typed(tmp_path, form, tasks):
    text = form.format(lines="\n".join(tasks), row=", ".join(tasks))
    assert read(read_order, tmp_path, text, tasks) == tasks


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to\n007,NA\nNA,Zurich\n", "line 3.*'Zurich' is not a task"),
        ("x,z,1\n007,NA,2\n", "line 1.*'x' is not a task"),
        ("007,NA,1\nNA,Zürich,-2\n", "line 2.*'-2' is no weight"),
        ("007,NA,1\nNA,Zürich,\n", "line 2.*is no weight"),
        ("007,NA,1,1\n", "4 column"),
    ],
)
def test_a_faulty_edge_is_refused_by_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(read_edges, tmp_path, text)
