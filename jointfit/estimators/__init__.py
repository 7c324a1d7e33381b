"""scikit-learn estimators. The joint ones train as a job does; the rest take numbers as given."""

from jointfit.estimators.joint import JointClassifier, JointRegressor
from jointfit.estimators.mtfl import MTFLClassifier, MTFLRegressor
from jointfit.estimators.mtnmf import MTNMFClassifier

__all__ = [
    "JointClassifier",
    "JointRegressor",
    "MTFLClassifier",
    "MTFLRegressor",
    "MTNMFClassifier",
]

# Pickles name them by their public path.
for _name in __all__:
    globals()[_name].__module__ = "jointfit"
