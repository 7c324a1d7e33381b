"""Records, files and data frames go through one parser."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from jointfit.errors import InputError
from jointfit.io.options import Limits, ReadOptions, Source
from jointfit.schema.read import read_files
from tests.support.files import as_csv, fit, saved

TRAINED = {
    "amount": ["1.5", "20", "3.25", "4"],
    "comma": ["1,5", "2,25", "30", "4"],
    "share": ["7%", "12%", "50%", "1%"],
    "lift": ["yes", "no", "no", "yes"],
    "sold": ["2024-01-05", "2023-03-09", "2024-07-21", "2024-02-02"],
    "seen": ["13/01/2024", "02/03/2024", "25/12/2023", "07/07/2024"],
    "plan": ["007", "pro", "Basic", "pro"],
}
GAPS = [None, "", "NA", "-", "null"]
NUMBERS = [7, 0.12, -3.5, 0, "7", "7%", "1,234", "2,5", "1.234", "2.5", "1.234,5", " 3 ", "€ 3"]
NUMBERS += ["5 kg", "(12)", "1e3", "1:30", "12..5", "1e999", True]
DATES = ["2024-02-03", "01/02/2024", "13/02/2024", "02/13/2024", "3 Mai 2024", "soon", 20240203]
DATES += ["2024-02-03 23:00:00+01:00"]
CELLS = {
    **dict.fromkeys(["amount", "comma", "share"], NUMBERS),
    **dict.fromkeys(["sold", "seen"], DATES),
    "lift": [True, False, "Yes", "f", 1, 0, "1", 2, "maybe"],
    "plan": ["007", 7, 7.0, "PRO", " basic ", "gold", True],
}
CLEAN = {name: cells[0] for name, cells in TRAINED.items()}
#: A few cells of each row are odd: with all of them so, nearly every batch would be refused.
ODD = st.sampled_from([(name, cell) for name in CELLS for cell in CELLS[name] + GAPS])
RECORDS = st.lists(
    st.lists(ODD, max_size=3).map(lambda odd: CLEAN | dict(odd)), min_size=1, max_size=3
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "a.csv"
    path.write_text(as_csv(pd.DataFrame(TRAINED).assign(y=[1.5, 7, 3, 12])))
    return fit(read_files([Source("a.csv", path)], ReadOptions(), Limits()))


def outcome(answer):
    """The predictions and warnings, or the refusal, without the place that each form words."""
    try:
        reply = answer()
    except InputError as error:
        return error.code, str(error).partition("column ")[2].replace(" ", "")
    return np.round(reply.predictions, 9).tolist(), [w.split("column ")[-1] for w in reply.warnings]


@settings(
    max_examples=200,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(RECORDS)
@example([CLEAN | {"amount": "1,234"}, CLEAN | {"amount": "2,5"}])
@example([CLEAN | {"amount": "7%"}, CLEAN | {"amount": "7"}])
@example([CLEAN | {"amount": "7%"}, CLEAN | {"amount": 7}])
def test_the_same_cells_give_the_same_answer_or_refusal(model, answer, records):
    expected, frame = (
        outcome(lambda: model.answer(records, "a")),
        pd.DataFrame(records, dtype=object),
    )
    assert outcome(lambda: model.answer(frame, "a")) == expected
    assert outcome(lambda: answer(model, {"a.json": json.dumps(records)})) == expected
    if all(isinstance(cell, str) for record in records for cell in record.values()):
        assert outcome(lambda: answer(model, {"a.parquet": saved(frame.to_parquet)})) == expected
        assert outcome(lambda: answer(model, {"a.tsv": as_csv(frame, sep="\t")})) == expected


def test_a_cell_is_settled_by_its_neighbours(model):
    def predicted(*amounts):
        return model.predict([CLEAN | {"amount": amount} for amount in amounts], "a").tolist()

    assert predicted("1,234", "2,5") == predicted(1.234, 2.5)
    with pytest.raises(InputError, match="Record 1, column 'amount': '7' has no % sign"):
        predicted("7%", "7")


def test_a_record_is_answered_without_pandas_or_arrow(model, tmp_path):
    model.save(tmp_path / "model.npz")
    code = (
        f"import sys, jointfit; jointfit.load(sys.argv[1]).predict([{CLEAN}], 'a');"
        "print(sorted({'pandas', 'pyarrow', 'narwhals'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.npz"]) == b"[]\n"
