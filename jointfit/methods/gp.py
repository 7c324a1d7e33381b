"""A Gaussian process over features and tasks: one smooth function for all, and one for each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import linalg

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import UNSEEN, Tasks
from jointfit.features.encoder import Encoding
from jointfit.heads.gaussian_process import Curve, ProcessHead
from jointfit.methods.auto import DataTraits, Entry
from jointfit.methods.base import Fit, FitContext, Method, Params
from jointfit.solvers.gaussian_process.inputs import MOST_COLUMNS, KernelInputs, fair_share
from jointfit.solvers.gaussian_process.kernel import learn_kernel
from jointfit.solvers.gaussian_process.posterior import Features, inducing_features, task_batches
from jointfit.solvers.newton import minimise
from jointfit.solvers.task_threads import one_blas_thread
from jointfit.targets.losses import Loss, loss_name, loss_named
from jointfit.targets.losses.data_fit import DataFit
from jointfit.transforms.base import Step
from jointfit.transforms.key_levels import KeyLevels
from jointfit.types import Floats, Ints

#: Tasks together keep so many inducing rows for each shared one, and one task at most so many.
_TASK_ROWS_IN_ALL, _TASK_ROWS = 16, 0.125
#: Inducing rows are added until the variance that they miss is this share of the noise.
_NEGLIGIBLE = 0.03
#: The most levels with an effect in a small table. A larger one has as many as inducing rows.
_MOST_LEVELS = 4096
#: `auto` tries it on tables of up to so many columns and labels.
_MOST_AUTO_COLUMNS, _MOST_AUTO_LABELS = 100, 100_000
#: Past so many labels, `auto` halves the inducing rows, whose square sets the time a row takes.
_MANY_LABELS = 10_000


class GPParams(Params):
    loss: Literal["squared", "logistic", "gamma", "poisson", "tweedie"] | None = Field(
        None, description="By default `squared` for regression and `logistic` for classes."
    )
    amplitude: float | None = Field(
        None,
        ge=1e-3,
        le=1e3,
        description="Multiplies the learned variance of the signal; larger values fit closer.",
    )
    n_inducing: int = Field(
        512, ge=8, le=4096, description="The most rows that the shared function is built on."
    )
    n_steps: int = Field(60, ge=0, le=2000, description="Steps that learn the kernel.")
    batch_size: int = Field(160, ge=16, le=2048, description="The rows in each of those steps.")


class GP(Method[GPParams]):
    name = "gp"
    summary = "A Gaussian process: a smooth function that all tasks share, and one for each task."
    params = GPParams
    searched = ("amplitude",)
    takes_weights = True
    linear = False
    floors = True
    cost = 5
    auto_text = ("none",)

    def auto_entries(self, data: DataTraits) -> Iterator[Entry]:
        # Beyond the training dates its curves fall back to the mean.
        if not data.suits_trees or data.is_dated or data.n_labelled > _MOST_AUTO_LABELS:
            return
        indicators = sum(span.stop - span.start - 1 for span in data.tasks.categorical)
        if data.tasks.X.shape[1] - indicators > _MOST_AUTO_COLUMNS:
            return
        size = 1 if data.n_labelled > _MANY_LABELS else 2
        quick = {"n_inducing": 256 * size, "amplitude": 2.0 if data.tasks.n_classes else 1.0}
        if data.effort == "normal":
            yield Entry(5, quick | data.log_labels)
            return
        yield Entry(5, {"n_inducing": 640 * size, "n_steps": 100, "batch_size": 320})
        if data.log_link:
            yield Entry(5, quick | (data.log_labels or data.log_link))

    def encoding(self, params: GPParams) -> Encoding:
        return Encoding(raw=True)

    def transforms(self, params: GPParams) -> list[Step]:
        return [*super().transforms(params), Step(KeyLevels)]

    def candidates(self, tasks: Tasks, params: GPParams) -> list[GPParams]:
        loss = loss_name(params.loss, tasks.problem)
        # The kernel is learned by least squares, which understates how far log-odds reach.
        usual = [1.0, 3.0, 9.0] if loss == "logistic" else [1.0]
        amplitudes = usual if params.amplitude is None else [params.amplitude]
        return [params.model_copy(update={"loss": loss, "amplitude": a}) for a in amplitudes]

    def path(
        self, tasks: Tasks, candidates: Sequence[GPParams], context: FitContext
    ) -> Iterator[Fit]:
        tasks, process = tasks.informative(), None
        for params in candidates:
            assert params.amplitude is not None
            rest = params.model_copy(update={"amplitude": None})
            # The kernel's steps would magnify the rounding that depends on BLAS's threads.
            with one_blas_thread():
                if process is None or process.params != rest:
                    process = _Process(tasks, rest, context)
                fit = process.fit(params.amplitude, context.screening)
            yield fit

    def extend(self, fit: Fit, params: GPParams, new: Tasks, context: FitContext) -> Fit:
        """The kernel and the shared function stay. A new task gets its own level and curve."""
        head, new, state = fit.head, new.informative(), fit.state
        assert isinstance(head, ProcessHead)
        U = head.inputs.points(new.X).compressed * head.scales
        smoothness = float(head.shared.smoothness)
        most, rng = _rows_a_task(new, params.n_inducing), np.random.default_rng(context.seed)
        batches = task_batches(U, smoothness, state["variances"], new.offsets, most, rng)
        features = Features(np.zeros((len(U), 1)), batches)
        theta = np.zeros((features.width, new.n_outputs))
        if batches:
            start = head.score_rows(new.X, UNSEEN)
            theta = _mode(new, fit.loss, start, features, float(state["precision"]), theta)[0]
        added = _task_parts(len(new), smoothness, U, features, theta)
        return replace(fit, head=head.with_added_tasks(*added))

    def memory(self, tasks: Tasks, params: GPParams) -> int:
        return 16 * len(tasks.y) * min(params.n_inducing, len(tasks.y))


class _Process:
    """A learned kernel and its features on the training rows, which all amplitudes share."""

    def __init__(self, tasks: Tasks, params: GPParams, context: FitContext) -> None:
        self.tasks, self.params = tasks, params
        self.loss = loss = loss_named(params.loss, tasks.n_classes)
        weights = np.ones(len(tasks.y)) if tasks.weights is None else tasks.weights
        weights, rng = weights / weights.mean(), np.random.default_rng(context.seed)
        labels = _gaussian_labels(tasks, loss, weights)
        is_exact = len(tasks.y) <= params.n_inducing
        most_levels = _MOST_LEVELS if is_exact else params.n_inducing
        self.inputs = inputs = KernelInputs.fit(tasks, labels, most_levels)
        points = inputs.points(tasks.X)
        if loss.link == "log":
            # The score then grows as the logarithm of a far value, and its mean as a power.
            points = points._replace(plain=points.compressed)
        schedule = params.n_steps, params.batch_size, context.seed
        self.kernel = kernel = learn_kernel(points, tasks.row_task, labels, weights, *schedule)
        context.progress(0.4)

        self.U = U = points.compressed * kernel.scales
        negligible = _NEGLIGIBLE * kernel.noise / kernel.shared
        self.inducing, curve = inducing_features(
            U, kernel.smoothness, params.n_inducing, negligible, rng
        )
        self.factor = np.tril(curve[self.inducing]).astype(np.float64)
        levels = np.zeros((len(U), inputs.factor_sizes.sum() + 1), curve.dtype)
        np.put_along_axis(levels, points.levels, 1, axis=1)
        columns = [curve, np.ones((len(U), 1)), points.plain, levels[:, :-1]]
        of_levels = np.repeat(kernel.factors, inputs.factor_sizes)
        self.deviations = [np.sqrt(v) for v in (kernel.shared, 1.0, kernel.slopes, of_levels)]
        for block, deviation in zip(columns, self.deviations, strict=True):
            block *= np.asarray(deviation, block.dtype)
        shared = np.concatenate(columns, axis=1, dtype=curve.dtype)
        most = _rows_a_task(tasks, params.n_inducing)
        self.variances = np.array([kernel.task_level, kernel.task_curve])
        batches = task_batches(U, kernel.smoothness, self.variances, tasks.offsets, most, rng)
        self.features = Features(shared, batches)
        self.theta = np.zeros((self.features.width, tasks.n_outputs))
        context.progress(0.7)

    def fit(self, amplitude: float, screening: bool) -> Fit:
        tasks, loss, targets = self.tasks, self.loss, self.loss.targets(self.tasks)
        constant = loss.constant(targets, tasks.weights, tasks.base_score)
        start = np.tile(constant, (len(targets), 1))
        # Under the squared loss this is the process with the learned noise. Under another, a row
        # of average curvature counts as one row did when the kernel was learned.
        curvature = loss.slope(targets, tasks.with_base_score(start), tasks.weights).diagonal()
        precision = self.kernel.noise * (float(curvature.mean()) or 1.0) / amplitude
        given = tasks, loss, start, self.features, precision, self.theta
        self.theta, converged = _mode(*given, tol=1e-2 if screening else 1e-4)

        ends = np.cumsum([len(self.inducing), 1, len(self.kernel.slopes)])
        parts = zip(
            np.split(self.features.split(self.theta)[0], ends), self.deviations, strict=True
        )
        curve, intercepts, slopes, effects = (part * np.reshape(by, (-1, 1)) for part, by in parts)
        weights = np.ascontiguousarray(linalg.solve_triangular(self.factor, curve, "T", lower=True))
        head = ProcessHead(
            self.inputs,
            self.kernel.scales,
            constant + intercepts[0],
            Curve(np.array(self.kernel.smoothness), self.U[self.inducing], weights),
            slopes,
            loss.link == "log",
            np.vstack([effects, np.zeros(len(constant))]),
            *_task_parts(len(tasks), self.kernel.smoothness, self.U, self.features, self.theta),
        )
        warnings = []
        if (n_numbers := tasks.X.shape[1] - len(tasks.categorical)) > MOST_COLUMNS:
            warnings.append(
                f"`gp` used the {MOST_COLUMNS} of {n_numbers:,} features that correlate most with "
                "the label. `bayes` uses them all."
            )
        state = {"variances": self.variances, "precision": np.array(precision)}
        diagnostics = Diagnostics(iterations=self.params.n_steps, converged=converged)
        return Fit(head, None, diagnostics, state, warnings=tuple(warnings), loss=loss)


def _gaussian_labels(tasks: Tasks, loss: Loss, weights: Floats) -> Floats:
    """The labels that the kernel is learned on: near the scores' scale, and standardised."""
    labels = loss.targets(tasks)
    if loss.link == "log":
        lift = 0.0 if labels.all() else labels[labels > 0].min(initial=labels.mean() or 1)
        labels = np.log(labels + lift)
    labels = labels - tasks.with_base_score(np.zeros(labels.shape))
    labels -= weights @ labels / len(labels)
    labels /= np.abs(labels).max() or 1
    return labels / (np.sqrt(weights @ (labels**2).mean(axis=1) / len(labels)) or 1)


def _rows_a_task(tasks: Tasks, n_inducing: int) -> int:
    """The most inducing rows of one task: all in a small table, and a bounded number in all."""
    if len(tasks.y) <= n_inducing:
        return n_inducing
    share = fair_share(np.diff(tasks.offsets), _TASK_ROWS_IN_ALL * n_inducing)
    return min(share, int(_TASK_ROWS * n_inducing))


def _mode(
    tasks: Tasks,
    loss: Loss,
    start: Floats,
    features: Features,
    precision: float,
    theta: Floats,
    tol: float = 1e-4,
) -> tuple[Floats, bool]:
    """The most probable parameters to add to the scores `start`, searched from `theta`."""
    data = DataFit(loss, loss.targets(tasks), tasks.weights, tasks.with_base_score(start))
    inverse = partial(features.inverse_hessian, precision=precision)
    return minimise(data, features, precision / 2, inverse, theta, tol)


def _task_parts(
    n_tasks: int, smoothness: float, U: Floats, features: Features, theta: Floats
) -> tuple[Floats, Ints, Curve]:
    """The tasks' levels, offsets and curves, as `ProcessHead` holds them."""
    levels, weights = np.zeros((n_tasks, theta.shape[1])), np.zeros((len(U), theta.shape[1]))
    sizes, inducing = np.zeros(n_tasks, np.int64), np.zeros(len(U), bool)
    for batch, part in zip(features.batches, features.split(theta)[1], strict=True):
        levels[batch.tasks] = batch.features[0, 0, 0] * part[:, 0]
        weights[batch.inducing] = batch.to_weights @ part[:, 1:]
        sizes[batch.tasks], inducing[batch.inducing] = batch.inducing.shape[1], True
    curves = Curve(np.array(smoothness), U[inducing], weights[inducing])
    return levels, np.append(0, sizes.cumsum()), curves
