"""What cannot work is refused from the data set's summary, with the cause and the remedy."""

import pytest

from jointfit.api_types import TrainSpec
from jointfit.errors import InputError, LimitError
from jointfit.training.job import Training, check
from tests.support.training import dataset, related

AMOUNTS, CLASSES = related(), related(2)
RATINGS = [task | {"y": [1, 2, 3] * 6} for task in AMOUNTS]
COUNTS = [task | {"y": list(range(k, 54, 3))} for k, task in enumerate(AMOUNTS)]
NEGATIVE = [task | {"X": -task["X"], "feature_names": list("uvwxyz")} for task in CLASSES]


def blend(*members):
    return {"method": "blend", "params": {"members": [{"method": "pooled"} | m for m in members]}}


@pytest.mark.parametrize(
    ("tasks", "fields", "message"),
    [
        (AMOUNTS, {"method": "magic"}, "no method 'magic'.*`mtfl`"),
        (AMOUNTS, {"metric": "accuracy"}, "does not fit regression.*rmse"),
        (related(3), {"metric": "roc_auc"}, "does not fit 3 classes"),
        (AMOUNTS, {"method": "mtfl", "params": {"gamma": []}}, "`gamma` is empty"),
        (AMOUNTS, {"method": "mtfl", "params": {"gama": 1}}, "no parameter 'gama'.*`gamma`"),
        (AMOUNTS, {"method": "mtfl", "params": {"gamma": [1, -1]}}, "`gamma`.*greater than 0"),
        (AMOUNTS, {"method": "mtfl", "params": {"loss": "logistic"}}, "`squared`"),
        (AMOUNTS, {"method": "bayes", "params": {"self_training": True}}, "for classification"),
        (AMOUNTS, {"params": {"gamma": 1}}, "Name a `method`"),
        (AMOUNTS, {"method": "tsvm"}, "cannot do regression.*`mtfl`"),
        (AMOUNTS, {"threshold": 0.3}, "only for two classes"),
        (CLASSES, {"positive_class": "other"}, "'class 0' and 'class 1'"),
        (CLASSES, {"problem": "regression"}, "numeric labels"),
        (RATINGS, {}, "`problem: regression` or `problem: classification`"),
        (related(width=(4, 5, 6)), {"method": "mtfl"}, "per_task.*`mtnmf`"),
        (NEGATIVE, {"method": "mtnmf", "preprocess": "none"}, "column 'u'"),
        (AMOUNTS, {"params": {"methods": ["auto"]}}, "no method 'auto' to combine"),
        (COUNTS, {"params": {"methods": ["mtfl"], "loss": "poisson"}}, "`loss` of `mtfl`"),
        (AMOUNTS, {"params": {"loss": ["squared"]}}, "one `loss`"),
        (AMOUNTS, {"params": {"loss": "poisson"}}, "'a', row 0.*negative.*`poisson`"),
        (AMOUNTS, {"method": "boost", "params": {"loss": "poisson"}}, "'a', row 0.*negative"),
        (AMOUNTS, {"method": "blend"}, "`members`"),
        (AMOUNTS, {"method": "blend", "params": {"members": [{"method": "x"}]}}, "no method 'x'"),
        (AMOUNTS, blend({"weight": -1}), "`members.0.weight`"),
        (AMOUNTS, blend({"weight": 1}, {}), "every member a `weight`"),
        (AMOUNTS, blend({"params": {"ridge": -1}}), "`ridge` of `pooled`"),
        ([t | {"weight": [2] * 18} for t in CLASSES], {"method": "tsvm"}, "row weights.*`boost`"),
        ([t | {"exposure": [2] * 18} for t in AMOUNTS], {"method": "mtfl"}, "log link.*`boost`"),
        (related(rows=1), {}, "too few labels.*Add labels"),
        ([t | {"group": [1] * 18} for t in AMOUNTS], {}, "same group"),
    ],
)
def test_refusals(tasks, fields, message):
    with pytest.raises(InputError, match=message):
        check(TrainSpec(**fields), dataset(tasks).summary())


def test_a_method_that_only_classifies_settles_the_problem():
    assert check(TrainSpec(method="mtnmf"), dataset(RATINGS).summary()).problem == "classification"


def test_a_fit_that_cannot_fit_in_memory_is_refused_before_it_starts():
    with pytest.raises(LimitError, match="`mtfl` needs at least"):
        Training(dataset(AMOUNTS), TrainSpec(method="mtfl"), memory_limit=100).plan()
