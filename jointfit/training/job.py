"""From a data set to a model, in steps that workers can share: plan, trials and refit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np

from jointfit.api_types import ModelInfo, Report, TrainSpec
from jointfit.data.dataset import Dataset
from jointfit.data.findings import of_kind
from jointfit.data.label_tasks import are_label_columns
from jointfit.data.task_sizes import differ_in_size
from jointfit.data.tasks import Tasks
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.errors import InputError
from jointfit.features.encoder import Encoder, Encoding
from jointfit.features.time.calendar import Calendar
from jointfit.methods import METHODS
from jointfit.methods.base import FitContext
from jointfit.methods.composite import AUTO, BLEND, COMPOSITES
from jointfit.model.blend import Blend
from jointfit.model.drift import fitted_outputs, with_outputs
from jointfit.model.member import Member
from jointfit.model.model import Model
from jointfit.model.profile import Profile
from jointfit.report.insight import add_insight
from jointfit.schema.aligned import AlignedRows
from jointfit.schema.schema import Schema
from jointfit.selection.folds import SplitSpec, make_folds
from jointfit.selection.out_of_fold import Choice, OutOfFoldPredictions, Pick
from jointfit.selection.plan import CandidateId, CandidatePath, Failure, Plan, Trial
from jointfit.selection.portfolio import Portfolio
from jointfit.selection.search import (
    MIN_HELD_OUT,
    Search,
    failures_in,
    require_survivors,
    run_to_end,
)
from jointfit.selection.training_data import TrainingData
from jointfit.solvers.task_threads import fit_threads
from jointfit.targets.kinds import make_target
from jointfit.targets.target import Target
from jointfit.training.additions import add_tasks, check_addition
from jointfit.training.assessment import NestedSelection, make_report
from jointfit.training.corpus import Corpus, modalities
from jointfit.training.diagnostics import add_diagnostics
from jointfit.training.duplicates import Duplicates, source_rows
from jointfit.training.leaks import leak_warnings
from jointfit.training.members import fit_member, packed_fit
from jointfit.training.repeated_ids import with_new_ids
from jointfit.training.request import check, longest_horizon, quantile_of
from jointfit.training.uncertainty import Backtest
from jointfit.training.wild_values import wild_cell_warnings, without_wild_labels
from jointfit.transforms.base import TransformContext
from jointfit.types import Floats, Progress, no_progress, within
from jointfit.wording import listed

__all__ = ["Plan", "Training", "add_tasks", "check", "check_addition"]

#: The fields of a request that its model keeps, and that an update therefore repeats.
KEPT_SETTINGS = {"problem", "preprocess", "label_scale", "seed"}
KEPT_SETTINGS |= {"positive_class", "threshold", "costs"}
_CALIBRATION_ROWS = 1000
#: Stored values from which a blend's members are worth a step each, for workers to share.
_SHARED_REFIT_VALUES = 150_000

Nested: TypeAlias = tuple[NestedSelection, Floats]


class Training:
    """One request on one data set. It caches the encoded rows, so keep it between steps.

    Each step depends only on the data, the request and its arguments, so any process may run it.
    """

    def __init__(
        self,
        dataset: Dataset,
        spec: TrainSpec,
        memory_limit: int | None = None,
        encoders: Sequence[TextEncoder] = (),
    ) -> None:
        self._summary = dataset.summary()
        self._duplicates = Duplicates.of(dataset, drop_repeats=spec.preprocess == "auto")
        self._dataset = dataset = self._duplicates.dataset
        self._schema, self._memory_limit = Schema.of(dataset), memory_limit
        self._spec = check(spec, self._summary, modalities(encoders))
        self.corpus = Corpus(dataset, self._summary, self._spec, encoders)
        assert self._spec.problem is not None
        self._y, self._classes = dataset.targets(self._spec.problem)
        #: The held-out rows' outputs, once the model is made.
        self.backtest: Backtest | None = None
        self._wild: list[str] = []
        if spec.preprocess == "auto" and not self._classes:
            self._y = without_wild_labels(dataset, self._y, self._wild)

    def run(self, progress: Progress = no_progress, n_jobs: int | None = None) -> Model:
        """Take every step in this process, on up to `n_jobs` threads if the data is large."""
        self.corpus.embed(within(progress, 0, share := self.corpus.share))
        rest = within(progress, share, 1 - share)
        with fit_threads(self._tasks.n_values, n_jobs):
            return run_to_end(self.plan(), self.run_trial, self.advance, rest)

    def plan(self) -> Plan:
        families = self._portfolio.families()
        n_candidates = sum(len(family.candidates) for family in families)
        is_choice = n_candidates > 1 or self._spec.method == AUTO
        report = is_choice if self._spec.report == "auto" else self._spec.report
        # Even with nothing to choose, held-out scores calibrate probabilities and intervals.
        wanted = is_choice or bool(self._classes) or self._spec.report is not False
        plan = Plan(version=3, families=families)
        if wanted and self._search.folds.scored.sum() >= MIN_HELD_OUT:
            families = self._portfolio.with_baselines(families) if report else families
            plan = self._search.plan(families, report)
        return plan.model_copy(update={"failures": list(self._portfolio.failures)})

    def run_trial(self, plan: Plan, index: int, progress: Progress = no_progress) -> bytes:
        if (trial := plan.trials[index]).folds:
            return self._search.run_trial(plan, index, progress)
        ((number, (candidate,)),) = trial.candidates.items()
        try:
            return packed_fit(self._member(plan, Pick((number, candidate), 1, None), progress).fit)
        except InputError:  # The last step meets it again, and then chooses without it.
            return b""

    def advance(
        self, plan: Plan, results: Sequence[bytes], progress: Progress = no_progress
    ) -> Plan | Model:
        """Given all of the plan's results: a plan with more trials, or else the model."""
        longer = self.follow_up(plan, results)
        return longer if longer.n_trials > plan.n_trials else self.finish(longer, results, progress)

    def follow_up(self, plan: Plan, results: Sequence[bytes]) -> Plan:
        """With the next round's trials, if there is one: the other folds, and then the members."""
        plan = self._search.after_race(plan, results) if plan.racing else plan
        is_searched = 0 < plan.n_trials == len(results) and plan.trials[-1].folds
        if not is_searched or self._tasks.n_values < _SHARED_REFIT_VALUES:
            return plan
        picks = self._portfolio.choose(self._search.held_out(plan, results)).picks
        refits = [
            Trial(folds=[], candidates={number: [candidate]})
            for number, candidate in (pick.place for pick in picks)
            if not plan.families[number].recipe.is_costly  # The last step would repeat its steps.
        ]
        return self._search.followed_by(plan, results, refits) if len(refits) > 1 else plan

    def finish(self, plan: Plan, results: Sequence[bytes], progress: Progress) -> Model:
        """The model, once `follow_up` has no more trials."""
        held_out = self._search.held_out(plan, results) if plan.trials else None
        fits = {
            (number, chosen[0]): result
            for trial, result in zip(plan.trials, results, strict=True)
            for number, chosen in trial.candidates.items()
            if not trial.folds
        }
        failures = failures_in(plan, results)
        left = set(held_out.numbers(lambda _: True) if held_out else range(len(plan.families)))
        while True:
            nested = None
            if held_out is None:
                choice = self._portfolio.default_choice({n: plan.families[n] for n in sorted(left)})
            else:
                choice, nested = self._choose(plan, held_out)
            members = list[Member]()
            try:
                for member in self._members(plan, choice, fits, within(progress, 0.05, 0.9)):
                    members.append(member)  # If one fails, these tell which.
                break
            except InputError as error:
                # The choice is made again without the family that failed on all the rows.
                left.remove(failed := choice.picks[len(members)].place[0])
                failures.append(Failure.of(plan.families[failed].method, error))
                require_survivors(plan, left, lambda: failures[::-1])
                if held_out is not None:
                    kept = [place for place in held_out.scores if place[0] in left]
                    held_out = held_out.keep(slice(None), kept)
        blend = self._blend(members, choice)
        model = self._model(plan, failures, blend, calibrated=held_out is not None)
        model = model if held_out is None else self._assessed(model, plan, held_out, choice, nested)
        progress(1.0)
        return model

    def refit(
        self, like: Blend, floor: float | None, calibrated: bool, progress: Progress = no_progress
    ) -> Model:
        """Fit each of a blend's members once, keeping its settings, weights and calibration."""
        self.corpus.embed(within(progress, 0, share := self.corpus.share))
        families = [CandidatePath(method=m.method, candidates=[m.params]) for m in like.members]
        picks = [Pick((k, 0), m.weight, m.calibration) for k, m in enumerate(like.members)]
        if like.task_weights is not None:
            picks = [p._replace(by_task=w) for p, w in zip(picks, like.task_weights.T, strict=True)]
        plan, choice = Plan(version=3, families=families), Choice(picks, like.calibration)
        members = self._members(plan, choice, {}, within(progress, share, 1 - share))
        self._floor = floor
        return self._model(plan, [], self._blend(list(members), choice), calibrated)

    def _model(
        self, plan: Plan, failures: Sequence[Failure], blend: Blend, calibrated: bool
    ) -> Model:
        spec, spanning, used = self._spec, blend.with_space, modalities(blend.text_encoders)
        info = ModelInfo(
            **spec.model_dump(include=KEPT_SETTINGS),
            **blend.described(spec.method == BLEND),
            feature_space=self._dataset.feature_space,
            tasks=list(self._dataset.task_names),
            classes=list(self._classes) or None,
            calibrated=calibrated if self._classes else None,
            floor=self._floor,
            quantile=quantile_of(spec),
            shared_dim=spanning.fit.space.dim if spanning and spanning.fit.space else None,
            index_base=self._schema.index_base,
            horizon=self._calendar.steps_ahead if self._calendar else None,
            text_encoders=[name for name, kind in used.items() if kind == "text"],
            image_encoders=[name for name, kind in used.items() if kind == "image"],
            warnings=list(dict.fromkeys(self._warnings(plan, failures, blend, calibrated))),
        )
        optional = [j for fitted in blend.view_maps for j in fitted.target_columns]
        profile = Profile.of(self._matched, self._schema.shared, optional)
        profile = with_outputs(profile, fitted_outputs(blend, self._matched))
        return Model(info, self._schema, blend, profile=profile)

    def _choose(self, plan: Plan, held_out: OutOfFoldPredictions) -> tuple[Choice, Nested | None]:
        """The choice and, for a report, what making it on some rows gives on the others."""
        choice = self._portfolio.choose(held_out)
        if not plan.report:
            return choice, None
        cross = NestedSelection(held_out, self._search.folds, plan)
        output = cross.output(self._portfolio.choose)
        if self._spec.method == AUTO and not self._spec.params.get("methods"):
            choice, output = cross.unless_better_alone(held_out, choice, output)
        return choice, (cross, output)

    def _assessed(
        self,
        model: Model,
        plan: Plan,
        held_out: OutOfFoldPredictions,
        choice: Choice,
        nested: Nested | None,
    ) -> Model:
        """With what the held-out rows say of it: its intervals, and the report if one is wanted."""
        cross, output = nested or (None, held_out.output(choice))
        folds, report = cross.folds if cross else self._search.folds, None
        self.backtest = backtest = Backtest.of_folds(model, self._dataset, self._y, folds, output)
        if cross:
            how = self._spec.method == AUTO, self._schema.tasks.keys
            report = make_report(self._tasks, plan, held_out, cross, output, choice, *how)
            report.summary += self.corpus.advice(model.blend)
            self.describe(report, model.blend)
            add_diagnostics(report, backtest, folds)
        profile = model.profile and with_outputs(model.profile, output)
        parts = model.schema, model.blend, report, profile, backtest.conformal()
        return with_new_ids(Model(model.info, *parts), backtest, self._search, plan, choice)

    def _members(
        self, plan: Plan, choice: Choice, fits: Mapping[CandidateId, bytes], progress: Progress
    ) -> Iterator[Member]:
        for k, pick in enumerate(choice.picks):
            part = within(progress, k, 1, len(choice.picks))
            yield self._member(plan, pick, part, fits.get(pick.place, b""))

    def _member(self, plan: Plan, pick: Pick, progress: Progress, packed: bytes = b"") -> Member:
        """A chosen candidate, fitted to all rows unless a trial has done that."""
        family = plan.families[pick.place[0]]
        method, params = METHODS[family.method], family.params(pick.place[1])
        if plan.trials and not self._only_calibrates and self._search.folds.more_rows > 1:
            params = method.for_more_rows(params, self._search.folds.more_rows)
        context = FitContext(self._spec.seed, progress)
        member = fit_member(method, params, self._data, context, pick.calibration, packed)
        return replace(member, weight=pick.weight)

    def _blend(self, members: Sequence[Member], choice: Choice) -> Blend:
        by_task = self._tasks.label_counts(), choice.task_weights
        return Blend(tuple(members), self._target, choice.calibration, *by_task)

    def describe(self, report: Report, blend: Blend) -> None:
        """Put in the report what the blend is made of, and what its tasks share."""
        schema = self._schema
        report.members = [member.info for member in blend.members]
        # An embedding's coordinates mean nothing to a reader.
        legible = [m for m in blend.heaviest_first if not m.encoder.encoding.embeds]
        shown = (m for m in legible if METHODS[m.method].linear or m.fit.findings)
        member = next((m for m in legible if m.fit.space), None) or next(shown, None)
        if member is not None and METHODS[member.method].shares:
            names = cache(lambda k: member.feature_names(k, schema.spaces[k]))
            add_insight(report, member.fit, lambda t: names(schema.space(t)), self._tasks.names)

    @cached_property
    def _calendar(self) -> Calendar | None:
        data, known, steps = self._dataset, ~np.isnan(self._y), self._spec.horizon
        if (time := data.local_time) is None:
            return None
        calendar = Calendar.fit(time[known], data.row_task[known], data.time_is_date)
        if steps is None and calendar.is_series:
            usual = calendar.horizon(np.ptp(calendar.days(time[known]))) / calendar.mean_step
            steps = min(max(round(usual), 1), longest_horizon(self._summary))
        offset = None if data.time_offset is None else float(data.time_offset[time.argmax()])
        return replace(calendar, steps_ahead=steps, utc_offset=offset)

    @cached_property
    def _data(self) -> TrainingData:
        dataset, spec = self._dataset, self._spec
        column, as_given = dataset.time_column or "time", spec.preprocess == "none"
        scale = "shared" if as_given else spec.label_scale
        as_given = as_given and any(frame.width for frame in dataset.frames)
        context = TransformContext(
            spec.seed, self._classes, column, self._calendar, as_given, scale
        )
        context = replace(context, has_levels=bool(self._schema.key_groupings))
        method = METHODS.get(spec.method)
        usual = Encoding(bool(method and method.nonnegative), image=self.corpus.usual_image)
        return TrainingData(self._encode, context, usual)

    @property
    def _tasks(self) -> Tasks:
        return self._data.tasks

    @cached_property
    def _floor(self) -> float | None:
        """Zero where no label is negative, unless the method predicts what its equations give."""
        floors = self._spec.method in COMPOSITES or METHODS[self._spec.method].floors
        return 0.0 if floors and not self._classes and np.nanmin(self._y) >= 0 else None

    @cached_property
    def _target(self) -> Target:
        spec = self._spec
        decision = spec.positive_class, spec.threshold
        return make_target(self._classes, *decision, self._floor, quantile_of(spec), spec.costs)

    @cached_property
    def _portfolio(self) -> Portfolio:
        negative = self._spec.preprocess == "none" and self._summary.negative_column is not None
        n_targets = len(self._dataset.task_names) if are_label_columns(self._dataset) else 1
        given = self._spec, self._data, negative, self._memory_limit, self.corpus.forms
        return Portfolio(*given, self._target, n_targets)

    @cached_property
    def _only_calibrates(self) -> bool:
        """Whether rows are held out for the intervals of numeric labels, and for nothing else."""
        if self._classes or self._spec.method == AUTO or self._spec.report != "auto":
            return False
        return sum(len(family.candidates) for family in self._portfolio.families()) == 1

    @cached_property
    def _search(self) -> Search:
        data, spec, is_auto = self._dataset, self._spec, self._spec.method == AUTO
        structure = SplitSpec(data.time, data.group, data.fold, self._duplicates.original)
        structure = replace(structure, source_row=source_rows(data))
        if (calendar := self._calendar) and data.local_time is not None:
            days = calendar.days(data.local_time)
            span = float(np.ptp(days[~np.isnan(self._y)]))
            structure = replace(structure, horizon=calendar.horizon(span) / (span or 1))
            if calendar.is_series:
                steps = calendar.step_numbers(days)
                structure = replace(structure, time=steps, steps_ahead=calendar.steps_ahead)
        folds = make_folds(
            self._tasks, structure, spec.seed, sample=is_auto or self._only_calibrates
        )
        if self._only_calibrates:
            folds = folds.last(_CALIBRATION_ROWS)
        metric = self._target.metrics[0]
        if metric == "rmse" and self._data.context.label_scale != "shared":
            is_relative = spec.label_scale == "per_task" or differ_in_size(self._tasks)
            metric = "relative_rmse" if is_relative else metric
        return Search(self._data, folds, spec.seed, spec.metric or metric, self._target, is_auto)

    @cached_property
    def _matched(self) -> list[AlignedRows]:
        numbers = np.arange(len(self._dataset.task_names))
        return self._schema.align(self._dataset, numbers, [])

    def _encode(self, encoding: Encoding) -> tuple[Encoder, Tasks]:
        data, embedders = self._dataset, list(self.corpus.encoders.values())
        encoder = Encoder.fit(data, self._schema, self._spec.preprocess, encoding, embedders)
        tasks = encoder.tasks_of(data, self._matched, self._y, len(self._classes), [])
        return encoder, replace(tasks, views=encoder.views(self._schema))

    def _warnings(
        self, plan: Plan, failures: Sequence[Failure], blend: Blend, calibrated: bool
    ) -> Iterator[str]:
        yield from of_kind(self._dataset.warnings, "missing_code")
        yield from self._wild
        if self._spec.preprocess == "auto":
            yield from wild_cell_warnings(self._dataset)
        yield from leak_warnings(self._dataset, self._y, len(self._classes))
        yield from self._duplicates.warnings(held_out=bool(plan.trials))
        tasks = self._tasks
        labels = tasks.label_counts()
        thin = {"no labels": labels == 0, "only one labelled row": labels == 1}
        if tasks.n_classes:
            thin["labels of only one class"] = (labels > 1) & (
                (tasks.class_counts() > 0).sum(1) == 1
            )
        fate = "can say little"
        if tasks.shared and any(METHODS[member.method].shares for member in blend.members):
            fate = "rest on what the other tasks have in common"
        for lack, has in thin.items():
            if has.any():
                names = [tasks.names[t] for t in np.flatnonzero(has)]
                yield f"With {lack} in {listed(names, 'task')}, predictions there {fate}."
        if tasks.is_labelled.all() and any(m.params.get("self_training") for m in blend.members):
            yield "`self_training` had no effect, as every row is labelled."
        if not plan.trials and sum(len(f.candidates) for f in plan.families) > len(blend.members):
            yield "Too few labelled rows could be held out to search, so default values were used."
        if not calibrated and tasks.n_classes:
            yield "Too few labelled rows could be held out to calibrate the probabilities."
        yield from (failure.warning for failure in failures)
        for member in blend.members:
            yield from member.fit.warnings
        yield from self.corpus.warnings(blend)
