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
    steps = (_dataset_1_to_2, _dataset_2_to_3)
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
    )


def _model_2_to_3(manifest: Manifest, arrays: Arrays) -> None:
    _spell_out_reading(manifest["stages"]["matcher"]["settings"])
    _add_usual_ranges(manifest, arrays)
    _rename_encoder_fields(manifest, arrays)
    _list_transforms(manifest)
    _replace_level_rules(manifest, arrays)
    _add_ends(manifest, arrays)
    _mark_later_tasks(arrays)


def _add_usual_ranges(manifest: Manifest, arrays: Arrays) -> None:
    """Format 2 kept only each column's whole range."""
    if profile := manifest["stages"].get("profile"):
        for end in ("low", "high"):
            arrays[f"profile.usual_{end}"] = arrays[f"profile.{end}"]
            profile["arrays"].append(f"usual_{end}")


def _mark_later_tasks(arrays: Arrays) -> None:
    """Format 2 said only in the summary that tasks were added after a report was made."""
    report = arrays["report"].tobytes() if "report" in arrays else b""
    if b"not the tasks that were added or replaced since." in report:
        arrays["report"] = np.frombuffer(report[:-1] + b',"has_later_tasks":true}', np.uint8)


def _rename_encoder_fields(manifest: Manifest, arrays: Arrays) -> None:
    for encoder in manifest["encoders"]:
        settings, prefix = encoder["settings"], encoder.get("prefix", "")
        settings["embedding_only"] = settings.pop("bridged", False)
        settings["encoding"].pop("time", None)
        for space in settings["spaces"]:
            space.setdefault("text_weight", 1.0)
        renamed = [name.replace(".gappy", ".has_missing") for name in encoder["arrays"]]
        for old, new in zip(encoder["arrays"], renamed, strict=True):
            arrays[prefix + new] = arrays[prefix + old]
        encoder["arrays"] = renamed


def _list_transforms(manifest: Manifest) -> None:
    """Format 2 kept the time's features in the encoder, and the Nyström map in the member."""
    transforms = manifest["transforms"] = []

    def listed(transform: Manifest) -> int:
        transforms.append({"arrays": []} | transform)
        return len(transforms) - 1

    of_encoder = {}
    for k, encoder in enumerate(manifest["encoders"]):
        if settings := encoder["settings"].pop("time", None):
            settings["is_offset"] = settings.pop("starts")
            names = [name[5:] for name in encoder["arrays"] if name.startswith("time.")]
            stored = {"arrays": names, "prefix": encoder["prefix"] + "time."}
            of_encoder[k] = listed({"kind": "time_features", "settings": settings} | stored)
    for member in manifest["members"]:
        params, steps = member["params"], member.setdefault("transforms", [])
        if (time := of_encoder.get(member["encoder"])) is not None:
            steps.append(time)
            if half_life := params.get("half_life"):
                notation = transforms[time]["settings"]["calendar"]["notation"]
                settings = {"half_life": half_life, "notation": notation}
                steps.append(listed({"kind": "recency", "settings": settings}))
        if params.get("self_training"):
            steps.append(listed({"kind": "soft_labels", "settings": {}}))
        if feature_map := member["stages"].pop("feature_map", None):
            steps.append(listed(feature_map))


def _replace_level_rules(manifest: Manifest, arrays: Arrays) -> None:
    """Format 2 drew each task's level by a rule. Its curves stay, and added tasks are smoothed."""
    for transform in manifest["transforms"]:
        for k, history in enumerate(transform["settings"].get("histories", ())):
            if rule := history["settings"].pop("rule", None):
                stem = f"{transform['prefix']}history_{k}."
                distances = arrays[stem + "distances"]
                beyond = distances[-1] * np.array([1.5, 2.5, 5.0])
                arrays[stem + "knots"] = np.append(distances, beyond)
                transform["arrays"].append(f"history_{k}.knots")
                step = max(rule["step"], distances[-1] / 500)
                history["settings"]["forecaster"] = {"kind": "smoothing", "settings": {}}
                history["settings"]["layout"] = {
                    "by_months": False,
                    "step": step,
                    "horizon": max(round(distances[-1] / step / 2), 1),
                    "period": 1,
                    "is_series": history["settings"]["calendar"]["is_series"],
                    **{name: rule[name] for name in ("positive", "prior_mean", "prior_weight")},
                }


def _add_ends(manifest: Manifest, arrays: Arrays) -> None:
    """Format 2 kept only the last time of all tasks, so their forecasts all start from that."""
    for transform in manifest["transforms"]:
        if calendar := transform["settings"].get("calendar"):
            last, n_tasks = transform["settings"]["last"], len(manifest["info"]["tasks"])
            arrays[transform["prefix"] + "ends"] = np.full(n_tasks + 1, last)
            transform["arrays"].append("ends")
            if calendar["notation"] != "number":
                day = np.datetime64(int(last // 1), "D")
                calendar["month_day"] = 30 if (day + 1).item().day == 1 else day.item().day - 1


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


def _dataset_2_to_3(manifest: Manifest, arrays: Arrays) -> None:
    """Format 2 did not record `label_map`, and held its warnings only as sentences."""
    _spell_out_reading(manifest)
    manifest["reading"]["final_labels"] = True
    advice = "If that is a code for a missing value, name it in `missing_values`."
    manifest["findings"] = {
        text: ["missing_code", "", "missing_values"]
        for text in manifest["warnings"]
        if text.endswith(advice)
    }


def _spell_out_reading(settings: Manifest) -> None:
    """Both releases read files more laxly. A `reading` without a version is the first one's."""
    reading = settings.setdefault("reading", {})
    reading |= {"code_pages": ["cp1252"], "last_year": 2068, "skips_bad_times": True}
    if reading.pop("version", None):
        return
    reading["code_pages"] = "cp1252 cp1250 cp1251 cp1253 cp932 cp949 gb18030 big5".split()  # noqa: SIM905
    reading["arff_patterns"] = False
    for written in settings.get("spellings", {}).values():
        if written.get("unit") == "%":
            written["range"] = "wide"
