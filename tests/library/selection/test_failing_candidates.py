"""One candidate that fails costs a job only that candidate."""

import numpy as np
import pytest

from jointfit.errors import InputError
from jointfit.methods.bayes import Bayes
from jointfit.methods.pooled import Pooled
from tests.support.training import dataset, related, train

FEW = {"methods": ["bayes", "pooled", "independent"]}


@pytest.fixture
def break_bayes(monkeypatch, crashed_fits):
    """Makes `bayes` raise at one stage of a job: "candidates", "search" or "refit"."""

    def at(stage):
        path = Bayes.path

        def failing(self, tasks, candidates, context=None):
            if stage == "refit" and context.screening:
                return path(self, tasks, candidates, context)
            raise np.linalg.LinAlgError("Singular matrix")

        monkeypatch.setattr(Bayes, "candidates" if stage == "candidates" else "path", failing)

    yield at
    crashed_fits.clear()


@pytest.mark.parametrize("stage", ["candidates", "search", "refit"])
def test_auto_drops_a_method_that_raises_and_says_so(break_bayes, stage):
    assert "bayes" in [member.method for member in train(related(), params=FEW).report.members]
    break_bayes(stage)
    model = train(related(), params=FEW)
    assert "bayes" not in [member.method for member in model.report.members]
    (warning,) = model.info.warnings
    assert warning.startswith("Candidates of `bayes` were left out.")
    assert "Singular matrix" in warning
    assert model.evaluate(dataset(related())).overall["rmse"] < 1


@pytest.mark.parametrize("stage", ["candidates", "search", "refit"])
@pytest.mark.parametrize(
    ("method", "params"),
    [("bayes", {}), ("blend", {"members": [{"method": "bayes"}, {"method": "pooled"}]})],
)
def test_a_method_that_was_asked_for_fails_with_a_clear_error(break_bayes, stage, method, params):
    break_bayes(stage)
    with pytest.raises(InputError, match="`bayes` could not fit this data") as caught:
        train(related(), method, params=params)
    assert caught.value.code == "fit_failed"


def test_a_baseline_that_raises_is_left_out_of_the_report(monkeypatch, crashed_fits):
    monkeypatch.setattr(Pooled, "path", lambda *_: 1 / 0)
    report = train(related(), "bayes", report=True).report
    assert report.pooled is None
    assert report.versus_independent.gain > 0
    crashed_fits.clear()
