"""scikit-learn estimators. They take numbers as given, and each row's `task` as metadata."""

from jointfit.estimators.mtfl import MTFLClassifier, MTFLRegressor
from jointfit.estimators.mtnmf import MTNMFClassifier

__all__ = ["MTFLClassifier", "MTFLRegressor", "MTNMFClassifier"]

# Pickles name them by their public path.
for _name in __all__:
    globals()[_name].__module__ = "jointfit"
