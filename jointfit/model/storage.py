"""The stored form of a model, which is also its export: a JSON manifest and plain arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jointfit.api_types import Diagnostics, ModelInfo
from jointfit.archive import File, grouped, prefixed, read_archive
from jointfit.embedding.text_encoder import EncoderStore, TextEncoder, files_among
from jointfit.errors import FormatError
from jointfit.heads import embedding_space  # noqa: F401  No method imports this kind of stage.
from jointfit.methods import METHODS, recipe  # noqa: F401  It defines a kind of stage.
from jointfit.methods.base import Fit
from jointfit.model.blend import Blend
from jointfit.model.member import Member
from jointfit.model.profile import Profile
from jointfit.schema.schema import Schema
from jointfit.stage import Stage
from jointfit.targets.conformal import Conformal
from jointfit.targets.kinds import target_of
from jointfit.targets.known_labels import KnownLabels
from jointfit.targets.losses import loss_named, loss_names
from jointfit.types import Array
from jointfit.upgrades import upgrade_model

FORMAT = "jointfit model"
FORMAT_VERSION = 3
_BY_TASK = ("task_labels", "task_weights")


class Stored(NamedTuple):
    """What a model is made of. `report` is JSON. One of several label columns has `parts`."""

    info: ModelInfo
    schema: Schema
    blend: Blend
    report: bytes | None
    profile: Profile | None
    conformal: Conformal | None
    parts: Sequence["Stored"] = ()
    known: KnownLabels | None = None


def contents(model: Stored) -> tuple[dict[str, Any], dict[str, Array]]:
    """The manifest and the arrays. The first member's and first encoder's have plain names."""
    if model.parts:
        return _contents_of_parts(model)
    blend, arrays = model.blend, dict[str, Array]()

    def add(prefix: str, named: Mapping[str, Array]) -> dict[str, Any]:
        assert not any(prefix + name in arrays for name in named)
        arrays.update({prefix + name: array for name, array in named.items()})
        return {"arrays": list(named), "prefix": prefix}

    def stages(prefix: str, **by_role: Stage | None) -> dict[str, Any]:
        described = {}
        for role, stage in by_role.items():
            if stage is not None:
                settings, named = stage.dump()
                described[role] = {"kind": stage.kind, "settings": settings, **add(prefix, named)}
        return described

    members = [
        {
            **{name: getattr(member, name) for name in ("method", "params", "weight")},
            "loss": member.fit.loss.name,
            "fit": member.fit.diagnostics.model_dump(),
            "encoder": blend.encoders.index(member.encoder),
            "transforms": [blend.transforms.index(transform) for transform in member.transforms],
            "state": add(prefix := f"member_{k}." if k else "", member.fit.state),
            "stages": stages(
                prefix,
                head=member.fit.head,
                space=member.fit.space,
                calibration=member.calibration,
            ),
        }
        for k, member in enumerate(blend.members)
    ]
    manifest = {
        "info": model.info.model_dump(),
        "stages": stages("", matcher=model.schema, calibration=blend.calibration)
        | stages("profile.", profile=model.profile)
        | stages("conformal.", conformal=model.conformal),
        "encoders": [
            stages(f"encoding_{k}." if k else "", encoder=encoder)["encoder"]
            for k, encoder in enumerate(blend.encoders)
        ],
        "transforms": [
            stages(f"transform_{k}.", transform=transform)["transform"]
            for k, transform in enumerate(blend.transforms)
        ],
        "members": members,
    }
    arrays |= {name: array for name in _BY_TASK if (array := getattr(blend, name)) is not None}
    if model.report is not None:
        arrays["report"] = np.frombuffer(model.report, np.uint8)
    return manifest, arrays


def _contents_of_parts(model: Stored) -> tuple[dict[str, Any], dict[str, Array]]:
    manifests, arrays = [], dict[str, Array]()
    for k, (manifest, part_arrays) in enumerate(map(contents, model.parts)):
        manifests.append(manifest)
        arrays |= prefixed(f"part_{k}", part_arrays)
    settings, part_arrays = model.known.dump() if model.known else (None, {})
    known = settings and {"kind": KnownLabels.kind, "settings": settings}
    arrays |= prefixed("known_labels", part_arrays)
    if model.report is not None:
        arrays["report"] = np.frombuffer(model.report, np.uint8)
    return {"info": model.info.model_dump(), "parts": manifests, "known_labels": known}, arrays


def read(file: File, store: EncoderStore | None = None) -> Stored:
    """`store` has the text encoders whose files the archive lacks."""
    manifest, arrays = read_archive(file, FORMAT, FORMAT_VERSION)
    try:
        upgrade_model(manifest, arrays)
        model = _restored(manifest, arrays)
    except FormatError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise FormatError(f"This file is not a whole {FORMAT}: {error!r}") from error
    _attach_text_encoders([part.blend for part in model.parts or [model]], arrays, store)
    return model


def _attach_text_encoders(
    blends: Sequence[Blend], arrays: Mapping[str, Array], store: EncoderStore | None
) -> None:
    """Give all parts that name a text encoder the same one, which knows where its files are."""
    named: dict[str, TextEncoder] = {
        e.info.name: e for blend in blends for e in blend.text_encoders
    }
    encoders = [encoder for blend in blends for encoder in blend.encoders]
    for encoder in named.values():
        files = files_among(arrays, encoder.info.sha256)
        encoder.store = store if files is None else {encoder.info.sha256: files}.__getitem__
    for features in (space for encoder in encoders if named for space in encoder.spaces):
        for part in features.embeddings:
            part.encoder = named[part.encoder.info.name]


def _restored(manifest: Mapping[str, Any], arrays: Mapping[str, Array]) -> Stored:
    info = ModelInfo(**manifest["info"])
    report = arrays["report"].tobytes() if "report" in arrays else None
    if "parts" in manifest:
        groups, known = grouped(arrays), manifest["known_labels"]
        models = [_restored(part, groups[f"part_{k}"]) for k, part in enumerate(manifest["parts"])]
        known = known and KnownLabels.restore(known["settings"], groups["known_labels"])
        return models[0]._replace(info=info, report=report, parts=models, known=known)

    def arrays_of(described: Mapping[str, Any]) -> dict[str, Array]:
        return {name: arrays[described.get("prefix", "") + name] for name in described["arrays"]}

    def stage(described: Mapping[str, Any]) -> Any:
        return Stage.named(described["kind"]).restore(described["settings"], arrays_of(described))

    def member(described: Mapping[str, Any]) -> Member:
        method, loss = described["method"], described["loss"]
        if method not in METHODS or loss not in loss_names():
            raise FormatError.newer(f"model of `{method}`")
        parts = {role: stage(part) for role, part in described["stages"].items()}
        fit = Fit(
            parts["head"],
            parts.get("space"),
            Diagnostics(**described["fit"]),
            arrays_of(described["state"]),
            loss=loss_named(loss, len(info.classes or ()), described["params"]),
        )
        steps = (
            encoders[described["encoder"]],
            tuple(transforms[k] for k in described["transforms"]),
        )
        calibration, weight = parts.get("calibration"), described["weight"]
        return Member(method, described["params"], *steps, fit, calibration, weight)

    encoders = [stage(described) for described in manifest["encoders"]]
    transforms = [stage(described) for described in manifest["transforms"]]
    stages = {role: stage(described) for role, described in manifest["stages"].items()}
    members = tuple(map(member, manifest["members"]))
    blend = Blend(members, target_of(info), stages.get("calibration"), *map(arrays.get, _BY_TASK))
    return Stored(
        info, stages["matcher"], blend, report, stages.get("profile"), stages.get("conformal")
    )
