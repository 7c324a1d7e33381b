"""A job's steps, which any worker may take."""

import pytest
from numpy.testing import assert_array_equal

from jointfit.api_types import TrainSpec
from jointfit.training import job
from tests.support.training import dataset, outputs, related, train


@pytest.mark.parametrize("classes", [0, 2])
def test_members_refitted_as_steps_of_their_own_give_the_same_model(monkeypatch, classes):
    tasks = related(classes, rows=30)
    members = [{"method": "bayes", "weight": 1}, {"method": "boost", "weight": 1}]
    spec = TrainSpec(method="blend", params={"members": members})
    whole = train(tasks, spec.method, params=spec.params)

    monkeypatch.setattr(job, "_SHARED_REFIT_VALUES", 0)
    data, results = dataset(tasks), []
    outcome = job.Training(data, spec).plan()
    while isinstance(outcome, job.Plan):
        plan, pending = outcome, range(len(results), outcome.n_trials)
        results += [job.Training(data, spec).run_trial(plan, index) for index in pending]
        outcome = job.Training(data, spec).advance(plan, results)

    assert sum(not trial.folds for trial in plan.trials) == 2
    assert_array_equal(outputs(outcome, tasks[0]["X"], "a"), outputs(whole, tasks[0]["X"], "a"))
