import numpy as np

from tests.support.training import dataset, train


def documents(seed, labelled, unlabelled):
    """Word counts from two topics, in tasks that each have a vocabulary of their own."""
    topics = np.random.default_rng(0).gamma(1, size=(3, 1, 400))
    topics = topics * np.random.default_rng(1).lognormal(0, 0.6, size=(3, 2, 400))
    rng, y = np.random.default_rng(seed), np.arange(labelled + unlabelled) % 2
    return [
        {
            "name": str(t),
            "X": rng.poisson(rates[y] / 10),
            "y": [*y[:labelled].tolist(), *[None] * unlabelled],
        }
        for t, rates in enumerate(topics)
    ]


def test_self_training_learns_from_unlabelled_rows():
    own = {"feature_space": "per_task"}
    tasks, test = documents(2, 8, 200), dataset(documents(3, 200, 0), **own)
    plain, taught = (
        train(tasks, "independent", params={"self_training": on}, options=own)
        for on in (False, True)
    )
    assert (
        taught.evaluate(test).overall["accuracy"] > plain.evaluate(test).overall["accuracy"] + 0.1
    )


def test_the_report_does_not_credit_sharing_with_the_gain_of_self_training():
    report = train(
        documents(2, 20, 200), "bayes", params={"self_training": True}, report=True
    ).report
    assert report.versus_independent.verdict == "better"
    assert not report.sharing_helped
    assert "The unlabelled rows helped" in report.summary
