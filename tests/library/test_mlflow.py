import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jointfit import InputError, JointClassifier, MTFLRegressor

_SERVE = """
import sys, mlflow, pandas
model = mlflow.pyfunc.load_model(sys.argv[1])
assert sys.modules["jointfit"].__file__.startswith(sys.argv[1])
print(model.predict(pandas.read_csv(sys.stdin)).to_csv(index=False))
"""


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        patch.chdir(folder)
        import mlflow

        with mlflow.start_run():
            yield mlflow


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"task": ["york", "bath"] * 20, "area": rng.normal(size=40).round(3)})


def test_an_estimator_is_registered_loaded_back_and_served_from_the_logged_code(mlflow, table):
    from jointfit.mlflow import load_model, log_model

    y = np.where(table["area"] > np.sin(table.index), "stays", "leaves")
    fitted = JointClassifier(method="mtfl", params={"gamma": 1}).fit(
        table[["area"]], y, table["task"]
    )
    logged = log_model(fitted, registered_model_name="churn")
    expected = fitted.predict_proba(table[["area"]], table["task"])
    np.testing.assert_array_equal(load_model("models:/churn/1").predict_proba(table), expected)

    folder = mlflow.artifacts.download_artifacts(logged.model_uri)
    requirements = Path(folder, "requirements.txt").read_text()
    assert f"numpy=={np.__version__}" in requirements
    assert "jointfit" not in requirements, "on PyPI the name could be a stranger's"
    served = subprocess.check_output(
        [sys.executable, "-c", _SERVE, folder], input=table.to_csv(index=False), text=True
    )
    answers = pd.read_csv(io.StringIO(served))
    np.testing.assert_allclose(answers["probability_stays"], expected[:, 1])


def test_other_estimators_and_exports_are_logged_and_an_unfitted_one_is_refused(
    mlflow, table, tmp_path
):
    from jointfit.mlflow import load_model, log_model

    X, task = table[["area"]].to_numpy(), table["task"].tolist()
    fitted = MTFLRegressor(gamma=1).fit(X, 2 * X[:, 0], task)
    load_model(log_model(fitted).model_uri).save(tmp_path / "rent.npz")
    again = load_model(log_model(tmp_path / "rent.npz").model_uri)
    np.testing.assert_allclose(again.predict(X, task), fitted.predict(X, task))
    with pytest.raises(InputError, match="not fitted"):
        log_model(MTFLRegressor())
