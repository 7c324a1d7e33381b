"""scikit-learn estimators. They take numbers as given, and each row's `task` as metadata."""

from jointfit.estimators.mtfl import MTFLClassifier, MTFLRegressor
from jointfit.estimators.mtnmf import MTNMFClassifier

__all__ = ["MTFLClassifier", "MTFLRegressor", "MTNMFClassifier"]
