"""Opens estimators that release b3e03f2 pickled.

Those pickles hold the library's own objects, named by the modules that they then lived in. Later
ones hold an export instead. Besides the aliases below, they name `jointfit.estimators.mtfl` and
`.mtnmf`, and `jointfit.methods.base.Fit`.
"""

import sys
from dataclasses import replace
from typing import Any

import jointfit.api_types
import jointfit.heads
from jointfit.heads import feature_space, linear, semantic_space
from jointfit.methods.base import Fit
from jointfit.targets.losses import loss_named
from jointfit.transforms import nystroem
from jointfit.transforms.base import Transform

sys.modules["jointfit.schemas"] = jointfit.api_types
sys.modules["jointfit.stages"] = jointfit.heads
for _module in (feature_space, linear, nystroem, semantic_space):
    sys.modules[f"jointfit.stages.{_module.__name__.rpartition('.')[2]}"] = _module


def fitted_parts(state: dict[str, Any]) -> tuple[Fit, tuple[Transform, ...], list[int]] | None:
    """Take the fit, the transforms and the tasks' widths out of an old estimator's `state`."""
    if "_fit" not in state:
        return None
    name = "logistic" if state["_fit"].probabilistic else "squared"
    fit = replace(state.pop("_fit"), loss=loss_named(name, len(state.get("classes_", ()))))
    feature_map = state.pop("_feature_map")
    return fit, (feature_map,) if feature_map else (), state.pop("_widths")
