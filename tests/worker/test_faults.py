import pytest

from benchmarks.faults import KINDS, measure


@pytest.mark.timeout(600)
@pytest.mark.parametrize("form", KINDS)
def test_every_kind_of_fault_leaves_each_job_exactly_its_result(form, request):
    if form == "deployed":  # These skip where the servers are missing; the run starts its own.
        request.getfixturevalue("postgres")
        request.getfixturevalue("redis")
    n_jobs = 2 * len(KINDS[form])
    outcome = measure(form, n_jobs, len(KINDS[form]), n_datasets=1)
    assert outcome.statuses == {"succeeded": n_jobs}, outcome.failures
    assert outcome.models + outcome.kinds["batch"] == outcome.equal == n_jobs
    assert len(outcome.kinds) == 6
    assert outcome.lost.total() > 0
    assert outcome.refused["disk_full"] == 1
    assert not outcome.secret_logged
    assert (outcome.replies[500], outcome.client_errors) == (0, [])
    assert outcome.replies[200] > n_jobs
