"""The options that read further labelled rows as a model's training rows were read."""

from collections.abc import Mapping
from typing import Any

from jointfit.api_types import ModelInfo
from jointfit.data.frame import name_key
from jointfit.io.context import KIND_OPTIONS
from jointfit.io.dataframes import column_names, is_frame

#: The options that do not apply where labels and tasks come beside the rows.
BESIDE_ROWS = dict.fromkeys(["task_column", "task_names", "label_columns"])


def options_like(trained: Mapping[str, Any], model: ModelInfo, data: Any) -> dict[str, Any]:
    """How to read labelled rows for a model, whose `Schema.upload_options` are `trained`.

    An option may only name columns that are there, which a data frame shows and a file does not.
    """
    options = {**trained, "problem": model.problem, "feature_space": model.feature_space}
    options |= {"index_base": model.index_base, "detect_time": False}
    held = set(map(name_key, column_names(data))) if is_frame(data) else set()
    for option in ("ignore_columns", *KIND_OPTIONS):
        options[option] = [name for name in trained.get(option, ()) if name_key(name) in held]
    if held and len(model.tasks) == 1 and name_key(trained.get("task_column", "task")) not in held:
        options |= {"task_column": None, "task_names": model.tasks}
    return options
