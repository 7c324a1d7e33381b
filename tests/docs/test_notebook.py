"""The example notebook, run in a Jupyter kernel."""

import json
import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.commands import CUSTOMERS, ROOT

CHECK = """
import json
print(json.dumps({
    "same members": scored.index.equals(new.index),
    "same branches": scored.task.equals(scored.branch),
    "accuracy": (scored.prediction == scored.left).mean(),
}))
"""


def test_from_a_frame_to_a_plot_and_to_predictions_by_id(tmp_path, monkeypatch):
    shutil.copy(CUSTOMERS, tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples" / "members.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECK))
    NotebookClient(notebook, timeout=280, resources={"metadata": {"path": tmp_path}}).execute()

    *outputs, checked = (own for cell in notebook.cells for own in cell.get("outputs", ()))
    assert [own.text for own in outputs if own.output_type == "stream"] == []
    assert sum("image/png" in own.data for own in outputs) == 1
    tables = [own.data.get("text/html", "") for own in outputs]
    assert sum("Held-out scores" in html for html in tables) == 2  # The model, and its report.
    assert json.loads(checked.text) == {
        "same members": True,
        "same branches": True,
        "accuracy": pytest.approx(0.8, abs=0.1),
    }
