"""A job on several label columns: one `Training` for each part, whose steps are taken together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jointfit.api_types import Scores, TargetInfo, TrainSpec
from jointfit.data.dataset import Dataset
from jointfit.data.keys import split_task
from jointfit.data.label_tasks import of_label_columns
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.methods.composite import AUTO
from jointfit.model.model import Model
from jointfit.model.multi_target_scores import SideBySide, Tested
from jointfit.report.by_target import joined_report, on_known_labels, with_known_labels
from jointfit.selection.plan import Plan
from jointfit.selection.search import run_to_end
from jointfit.solvers.task_threads import fit_threads
from jointfit.targets.known_labels import KnownLabels
from jointfit.training.job import Training
from jointfit.training.target_requests import about_columns, part_requests
from jointfit.types import Progress, no_progress, within


class MultiTargetTraining:
    """It has the steps of a `Training`, and gives one model of all the label columns."""

    def __init__(
        self,
        dataset: Dataset,
        spec: TrainSpec,
        memory_limit: int | None = None,
        encoders: Sequence[TextEncoder] = (),
    ) -> None:
        self._spec, self._columns = spec, list(dataset.reading["targets"])
        self._requests, self._parts = part_requests(spec, dataset.summary()), []
        self._n_values = sum(frame.numbers.size for frame in dataset.frames)
        for columns, request in self._requests:
            data = of_label_columns(dataset, columns, self._columns)
            assert data is not None
            with about_columns(columns):
                self._parts.append(Training(data, request, memory_limit, encoders))
        # The parts have the same texts, which are embedded once.
        self.corpus = max(
            (part.corpus for part in self._parts), key=lambda corpus: len(corpus.encoders)
        )
        for encoders_ in (part.corpus.encoders for part in self._parts):
            encoders_ |= {
                name: encoder for name, encoder in self.corpus.encoders.items() if name in encoders_
            }

    def run(self, progress: Progress = no_progress, n_jobs: int | None = None) -> Model:
        self.corpus.embed(within(progress, 0, share := self.corpus.share))
        with fit_threads(self._n_values, n_jobs):
            rest = within(progress, share, 1 - share)
            return run_to_end(self.plan(), self.run_trial, self.advance, rest)

    def plan(self) -> Plan:
        plans = []
        for (columns, _), part in zip(self._requests, self._parts, strict=True):
            with about_columns(columns):
                plans.append(part.plan())
        return Plan(version=3, families=[]).with_parts(plans)

    def run_trial(self, plan: Plan, index: int, progress: Progress = no_progress) -> bytes:
        k = plan.trials[index].part
        earlier = sum(trial.part == k for trial in plan.trials[:index])
        return self._parts[k].run_trial(plan.parts[k], earlier, progress)

    def advance(
        self, plan: Plan, results: Sequence[bytes], progress: Progress = no_progress
    ) -> Plan | Model:
        found = [
            [result for trial, result in zip(plan.trials, results, strict=True) if trial.part == k]
            for k in range(len(self._parts))
        ]
        plans, models = [], []
        for k, part in enumerate(self._parts):
            with about_columns(self._requests[k][0]):
                plans.append(part.follow_up(plan.parts[k], found[k]))
        if (longer := plan.with_parts(plans)).n_trials > plan.n_trials:
            return longer
        for k, part in enumerate(self._parts):
            with about_columns(self._requests[k][0]):
                models.append(part.finish(plans[k], found[k], within(progress, k, 1, len(plans))))
        progress(1.0)
        if not self._spec.known_labels:
            return joined_model(models, self._columns)
        tested = []
        for model, part in zip(models, self._parts, strict=True):
            if (held := part.backtest) is not None:
                rows = np.isin(np.arange(held.dataset.n_rows), held.rows)
                tested.append(Tested(model.predictor, held.dataset, rows, held.output))
        if not tested:
            models[0].info.warnings.append("Too few rows could be held out for `known_labels`.")
            return joined_model(models, self._columns)
        held_out = SideBySide(tested, self._columns)
        return joined_model(models, self._columns, held_out.fit(), held_out.scores())


def training_for(
    dataset: Dataset,
    spec: TrainSpec,
    memory_limit: int | None = None,
    encoders: Sequence[TextEncoder] = (),
) -> Training | MultiTargetTraining:
    """The job for any data set."""
    kind = MultiTargetTraining if dataset.reading.get("targets") else Training
    return kind(dataset, spec, memory_limit, encoders)


def joined_model(
    parts: Sequence[Model],
    columns: Sequence[str],
    known: KnownLabels | None = None,
    informed: Scores | None = None,
) -> Model:
    """One model of the parts' label `columns`. `informed` are its held-out scores with `known`."""
    infos = [part.info for part in parts]
    places = {
        split_task(name, columns)[1]: k for k, part in enumerate(infos) for name in part.tasks
    }
    described = [TargetInfo(**part.model_dump(), part=k) for k, part in enumerate(infos)]
    fields: dict[str, Any] = {
        "targets": {name: described[places[name]] for name in columns},
        "known_labels": known is not None,
    }
    for name in ("tasks", "text_encoders", "image_encoders", "warnings"):
        fields[name] = list(dict.fromkeys(item for part in infos for item in getattr(part, name)))
    # Where the parts differ, the model has a request that suits them all, and `targets` the rest.
    first, neutral = infos[0], {"method": AUTO, "problem": "regression"}
    for name in TargetInfo.model_fields.keys() - {"part"}:
        if any(getattr(part, name) != getattr(first, name) for part in infos):
            fields[name] = neutral.get(name)
    if "params" in fields or "method" in fields:
        common = {k: v for k, v in first.params.items() if all(i.params.get(k) == v for i in infos)}
        fields |= {"method": AUTO} if "members" in first.params else {}
        fields["params"] = {} if "method" in fields else common
    reports = [part.report for part in parts]
    report = None if None in reports else joined_report(list(filter(None, reports)), columns)
    if report is not None and informed is not None:
        report.model = with_known_labels(report.model, informed)
        report.summary += f" {on_known_labels(report.model, report.metric)}"
    main = parts[0]
    return Model(
        first.model_copy(update=fields), main.schema, main.blend, report, parts=parts, known=known
    )
