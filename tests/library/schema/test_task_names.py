"""Which task a row belongs to, however it is spelled."""

import json

import pytest

from jointfit.errors import UnknownTaskError
from tests.support.files import (
    CLEAN,
    fit,
    warned,
)

WHOLE, FLOATS = "task,x,y\n1,1,2.5\n2,2,7\n1,3,4\n", "task,x,y\n1.0,1,2.5\n2.0,2,7\n1.0,3,4\n"


def test_a_task_written_as_1_and_as_a_float(read, answer):
    both = read({"january.csv": WHOLE, "february.csv": FLOATS})
    assert warned(both, "'1' and '1.0' were read as two tasks")
    assert warned(read({"a.csv": WHOLE, "b.csv": "task;x;y\n1,0;1;2,5\n"}), "'1' and '1,0'")
    assert answer(fit(both), "task,x\n1.0,1\n1,1\n").tasks == ["1.0", "1"]
    records = '[{"task": 1, "x": 1, "y": 2}, {"task": 1.0, "x": 2, "y": 3}]'
    assert read({"a.json": records}).task_names == ("1",)
    for trained, rows in ((WHOLE, FLOATS), (FLOATS, WHOLE)):
        model = fit(read(trained), "independent")
        expected = answer(model, trained).predictions
        assert answer(model, rows).predictions == expected
        assert model.evaluate(read(rows)).overall == model.evaluate(read(trained)).overall
        for task in ("1", "1.0", 1, 1.0):
            assert model.predict([[1]], task, unknown_task="shared") == pytest.approx(expected[0])
        with pytest.raises(UnknownTaskError):
            model.predict([[1]], "01")


def test_task_overrides_and_default_task_fills(read, answer):
    model, rows = fit(read(CLEAN)), "task,a,b\n,2,25\nZürich,2,30\n"
    overridden = answer(model, rows, task="Bern")
    assert overridden.tasks == ["Bern", "Bern"]
    assert warned(overridden, "`default_task`")
    records = json.dumps([{"a": 2, "b": 25}, {"task": "Zürich", "a": 2, "b": 30}])
    for content in (rows, records):
        filled = answer(model, {"rows": content}, default_task="Bern")
        assert (filled.tasks, filled.warnings) == (["Bern", "Zürich"], [])
    files = dict.fromkeys(["Zürich.csv", "other.csv"], "a,b\n1,2\n")
    assert answer(model, files, default_task="Bern").tasks == ["Zürich", "Bern"]
    with pytest.raises(UnknownTaskError):
        answer(model, rows, default_task="Chur")
