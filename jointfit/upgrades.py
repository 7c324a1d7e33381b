"""Turns what earlier releases stored into today's format, as it is loaded.

This is the only module that knows old formats. Each step takes the JSON manifest and the arrays of
one format version and changes them, in place, into those of the next. An upgraded model must
predict exactly as it did, so old behaviour is written down as ordinary settings.
"""

from typing import Any, TypeAlias

import numpy as np

from jointfit.types import Array

Manifest: TypeAlias = dict[str, Any]
Arrays: TypeAlias = dict[str, Array]


def upgrade_model(manifest: Manifest, arrays: Arrays) -> None:
    steps = (_model_1_to_2, _model_2_to_3)
    for step in steps[manifest["format_version"] - 1 :]:
        step(manifest, arrays)


def upgrade_dataset(manifest: Manifest, arrays: Arrays) -> None:
    steps = (_dataset_1_to_2,)
    for step in steps[manifest["format_version"] - 1 :]:
        step(manifest, arrays)


def _model_1_to_2(manifest: Manifest, arrays: Arrays) -> None:
    """Format 1 held one method, and its encoder also matched the columns."""
    info, stages = manifest["info"], manifest["stages"]
    both = stages.pop("encoder")
    settings, spaces = both["settings"], both["settings"]["encodings"]
    matching = settings | {"spaces": [space["inputs"] for space in spaces]}
    encoding = settings | {"spaces": spaces, "encoding": {"nonnegative": settings["nonnegative"]}}
    member = {name: info[name] for name in ("method", "params", "fit")} | {
        "weight": 1.0,
        "loss": info["params"].get("loss") or "squared",
        "encoder": 0,
        "state": {"arrays": manifest["state"]},
        "stages": stages,
    }
    manifest.update(
        stages={"matcher": both | {"kind": "matcher", "settings": matching}},
        encoders=[both | {"settings": encoding}],
        members=[member],
        floor=None,
    )


def _model_2_to_3(manifest: Manifest, arrays: Arrays) -> None:
    _add_usual_ranges(manifest, arrays)


def _add_usual_ranges(manifest: Manifest, arrays: Arrays) -> None:
    """Format 2 kept only each column's whole range."""
    if profile := manifest["stages"].get("profile"):
        for end in ("low", "high"):
            arrays[f"profile.usual_{end}"] = arrays[f"profile.{end}"]
            profile["arrays"].append(f"usual_{end}")


def _dataset_1_to_2(manifest: Manifest, arrays: Arrays) -> None:
    """Format 1 did not say whether times were dates. Their seconds are large, or whole days."""
    if (time := arrays.get("time")) is None:
        return
    is_date = np.abs(time).max() > 1e8 or (time.any() and not (time % 86_400).any())
    reading = manifest["reading"]
    reading["time_kind"] = "date" if is_date else "number"
    for column in manifest["other_columns"]:
        if column["kind"] == "time":
            reading.setdefault("options", {})["time_column"] = column["name"]
