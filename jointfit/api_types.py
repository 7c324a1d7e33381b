"""What a model says about itself, as JSON."""

from datetime import date
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from jointfit.display import overviews, result_frames
from jointfit.display.report_plot import plot_report
from jointfit.errors import InputError
from jointfit.types import Effort, FeatureSpace, Label, LabelScale, Preprocess, Problem
from jointfit.validation import Checked
from jointfit.wording import listed, quoted

Metric: TypeAlias = Literal[
    "rmse",
    "relative_rmse",
    "mae",
    "pinball",
    "log_loss",
    "accuracy",
    "balanced_accuracy",
    "roc_auc",
    "average_precision",
    "cost",
]
Pooling: TypeAlias = Literal["mean", "max", "cls", "lasttoken"]
#: An ISO date, with the time of day if there is one, or else a number.
Time: TypeAlias = str | int | float
Verdict: TypeAlias = Literal["better", "worse", "unclear"]
_BY_KEY = "Where several columns name the tasks: as `tasks`, for the values of each column."


class Costs(Checked):
    """What each kind of mistake about the positive class costs, in any one unit."""

    false_negative: float = Field(ge=1e-6, le=1e9, description="Of missing a positive row.")
    false_positive: float = Field(ge=1e-6, le=1e9, description="Of a false alarm.")

    @property
    def threshold(self) -> float:
        """The probability from which predicting the positive class is the cheaper choice."""
        return self.false_positive / (self.false_positive + self.false_negative)


class TrainSpec(Checked):
    """What to train on a data set."""

    model_config = ConfigDict(allow_inf_nan=False)

    method: str = Field("auto", description="`auto`, or a name from `GET /v1/methods`.")
    problem: Problem | None = Field(None, description="By default the data set's.")
    params: dict[str, Any] = Field({}, description="Each a value, or a list of values to search.")
    effort: Effort = Field("normal", description="With `high`, `auto` tries slower members too.")
    preprocess: Preprocess = Field("auto", description="`none` takes the numbers as given.")
    label_scale: LabelScale = Field(
        "auto",
        description="Whether tasks share on one scale of the label, or each on its own. `auto` "
        "rescales them if they clearly differ in size. Answers are always in the label's units.",
    )
    metric: Metric | None = Field(
        None,
        description="What the search optimises: by default `rmse`, `log_loss` or `pinball`, or "
        "`relative_rmse` if the tasks clearly differ in size.",
    )
    horizon: int | None = Field(
        None, description="How many steps ahead you will ask. By default, from the dates' spacing."
    )
    positive_class: Label | None = Field(
        None, description="For two classes; by default the later in sorted order."
    )
    threshold: float | None = Field(
        None, gt=0, lt=1, description="Predict `positive_class` from this probability up; 0.5."
    )
    costs: Costs | None = Field(
        None, description="Sets `threshold` unless that is given, and adds the metric `cost`."
    )
    known_labels: bool = Field(
        False, description="A row's other label columns, where it has them, inform its answer."
    )
    report: Literal["auto"] | bool = Field(
        "auto", description="Compare with the baselines; `auto` does when anything is searched."
    )
    seed: int = Field(0, ge=0, lt=2**63)
    text_encoder: str = Field(
        "auto", description="`auto` tries the stored text encoders; or `none`, or the name of one."
    )
    image_encoder: str = Field("auto", description="As `text_encoder`, for image columns.")


class TextEncoderInfo(BaseModel):
    """A pretrained encoder of texts or images, and how those are given to it."""

    name: str
    modality: Literal["text", "image"] = "text"
    source: str = Field(description="Its name on the hub, or that of its folder.")
    revision: str | None = Field(None, description="The hub's commit; null for a folder.")
    sha256: str = Field(description="Of its ONNX file and its tokenizer or preprocessor.")
    size: int = Field(description="Of those files, in bytes.")
    dimension: int
    output: str | None = Field(None, description="The graph's output that is used.")
    pooling: Pooling
    max_tokens: int = Field(description="A text is cut to so many; 0 for images.")
    prefix: str = Field("", description="Put before every text.")
    include_prompt: bool = Field(True, description="Whether the prefix's tokens are pooled too.")
    lowercase: bool = False


class Diagnostics(BaseModel):
    """How the solver ended; null where a figure does not apply."""

    objective: float | None = None
    gap: float | None = Field(None, description="Relative duality gap.")
    converged: bool | None = None
    iterations: int | None = None
    orthogonality: float | None = Field(None, description="MTNMF's largest ‖WₜᵀWₜ − I‖.")


class TargetInfo(BaseModel):
    """How a model predicts one of its several label columns."""

    problem: Problem
    method: str
    params: dict[str, Any]
    classes: list[Label] | None = None
    positive_class: Label | None = None
    threshold: float | None = None
    floor: float | None = None
    quantile: float | None = None
    part: int = Field(description="Columns with the same number were fitted together.")


class ModelInfo(BaseModel):
    method: str
    problem: Problem
    params: dict[str, Any]
    preprocess: Preprocess
    label_scale: LabelScale = "auto"
    feature_space: FeatureSpace
    tasks: list[str]
    targets: dict[str, TargetInfo] = Field({}, description="Where label columns are several.")
    known_labels: bool = False
    classes: list[Label] | None = None
    positive_class: Label | None = None
    threshold: float | None = None
    costs: Costs | None = None
    calibrated: bool | None = Field(None, description="On held-out predictions.")
    floor: float | None = Field(None, description="No prediction lies below it.")
    quantile: float | None = Field(None, description="What it predicts, if not the mean.")
    shared_dim: int | None = None
    index_base: int | None = None
    horizon: int | None = Field(None, description="The steps ahead for which it was tested.")
    text_encoders: list[str] = Field([], description="The names of those that it uses.")
    image_encoders: list[str] = Field([], description="Likewise.")
    seed: int = 0
    fit: Diagnostics
    warnings: list[str] = []

    def _repr_html_(self) -> str:
        return overviews.of_model(self)


class Totals(BaseModel):
    """Sums of predictions. Each list has one entry a group and time."""

    groups: list[str] = Field(description="The values of `total_by` joined by `/`, or `all`.")
    times: list[Time]
    predictions: list[float]
    lower: list[float] | None = Field(None, description="With `interval`: of the total itself.")
    upper: list[float] | None = None

    def columns(self) -> dict[str, list[Any]]:
        names = ("group", "time", "prediction", "lower", "upper")
        return {name: v for name, (_, v) in zip(names, self, strict=True) if v is not None}

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each group and time."""
        return result_frames.RowKeys().frame(self.columns(), None)


class MethodInfo(BaseModel):
    name: str
    summary: str
    problems: list[Problem]
    feature_spaces: list[FeatureSpace]
    searched: list[str]
    has_transform: bool
    adds_tasks: bool
    takes_weights: bool = False
    params: dict[str, Any] = Field(description="JSON Schema of the parameters.")


class TaskScores(BaseModel):
    name: str
    n: int
    metrics: dict[str, float | None]


class Gain(BaseModel):
    """The model's advantage in the report's metric: positive is better, whatever the metric."""

    gain: float | None
    standard_error: float | None
    verdict: Verdict


class TaskGain(Gain):
    name: str


class Comparison(Gain):
    tasks: list[TaskGain]
    by_key: dict[str, list[TaskGain]] = Field({}, description=_BY_KEY)


class Versus(Comparison):
    """The gain over another model, on the rows that both can answer."""

    metric: Metric
    score: float | None = Field(None, description="This model's `metric` on those rows.")
    other_score: float | None = Field(None, description="The other model's.")
    n: int
    summary: str = Field(description="The finding in plain words.")


class Drift(BaseModel):
    """How far a column's values lie from those of the training rows."""

    column: str
    task: str | None = Field(None, description="Whose column, where tasks have their own.")
    distance: float = Field(
        description="From 0 to 1: the share of the rows that would have to change to match."
    )
    drifted: bool = Field(description="The distance is large, and more than chance would give.")
    outside: float | None = Field(description="The share of numbers beyond the training range.")
    missing: float = Field(description="The share of missing values.")


class DriftReport(BaseModel):
    """How far some rows, which need no labels, lie from the training rows."""

    n_rows: int = 0
    drift: list[Drift] = Field([], description="Of each column, the furthest first.")
    predictions: Drift | None = Field(
        None, description="Of the model's answers; null if an earlier release trained it."
    )
    warnings: list[str] = []


class DayDrift(DriftReport):
    day: date = Field(description="In UTC.")


class Monitoring(DriftReport):
    """The drift of the rows that a model has served."""

    model_id: str
    days: list[DayDrift] = Field(description="Those with any rows, the earliest first.")


class Scores(BaseModel):
    """`relative_rmse` and ranking metrics are means over tasks; the others are over all rows."""

    overall: dict[str, float | None]
    tasks: list[TaskScores]
    by_key: dict[str, list[TaskScores]] = Field({}, description=_BY_KEY)
    standard_errors: dict[str, float | None] = Field({}, description="Of `overall`.")
    targets: dict[str, dict[str, float | None]] = Field(
        {}, description="Where label columns are several, the metrics of each."
    )
    without_known_labels: "Scores | None" = Field(
        None, description="Under `known_labels`, for the same rows with no label given."
    )
    versus: Versus | None = Field(None, description="From `evaluate`, if it was asked for.")
    drift: list[Drift] | None = Field(
        None, description="From `evaluate`, the furthest first; null for a model of format 1."
    )
    warnings: list[str] = []

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each task."""
        return result_frames.of_scores(self)

    def _repr_html_(self) -> str:
        return overviews.of_scores(self)


class SearchPoint(BaseModel):
    method: str
    params: dict[str, Any]
    score: float | None
    standard_error: float | None
    chosen: bool
    dropped: bool = Field(False, description="Clearly behind on the first folds, so not scored.")


class MemberInfo(BaseModel):
    method: str
    params: dict[str, Any]
    weight: float = Field(description="Its share of the predictions, on average over the tasks.")


class Validation(BaseModel):
    scheme: Literal["random", "time", "group", "fold"]
    folds: int
    n: int = Field(description="Held-out predictions.")
    description: str


class Loading(BaseModel):
    column: str
    weight: float
    task: str | None = Field(None, description="Whose column, where tasks have their own.")


class SharedFeature(BaseModel):
    importance: float = Field(description="Its share of the whole; for MTFL an eigenvalue of D.")
    columns: list[Loading]
    classes: list[float] | None = Field(None, description="Its row of H, in `classes` order.")


class Importance(BaseModel):
    column: str = Field(description="One of the user's columns, or `task`.")
    task: str | None = Field(None, description="Whose column, where tasks have their own.")
    importance: float = Field(
        description="How far it moves a prediction, on average. Over label columns, its share."
    )
    share: float = Field(description="Its share of the sum over all columns.")


class Coverage(BaseModel):
    """How the intervals, or sets of classes, of one level did on held-out rows."""

    level: float
    coverage: float = Field(description="The share of the rows whose label they held.")
    width: float = Field(description="Their mean width, or their mean number of classes.")
    n: int


class HeldOutSample(BaseModel):
    """Some held-out predictions of numeric labels, and the labels. Each list has one a row."""

    task: list[str]
    actual: list[float]
    predicted: list[float]
    time: list[float] | None = Field(None, description="For dates, seconds since 1970 in UTC.")
    time_is_date: bool = False


class ReliabilityBin(BaseModel):
    """Held-out rows with a like probability: the positive class's, or else the likeliest one's."""

    predicted: float = Field(description="Their mean probability.")
    observed: float = Field(description="The share of them that had that class.")
    n: int


class NewIdsReport(BaseModel):
    """Scores with whole ids held out, where a feature column is an id that repeats."""

    column: str
    scores: Scores


class UpdateReport(BaseModel):
    """What the update that made this version added."""

    n_new: int = Field(description="Rows that the model did not have, or had without a label.")
    n_repeated: int = Field(description="Rows that it had already, which count once.")
    n_replaced: int = Field(description="Rows that replaced a label of the same task and date.")
    new_tasks: list[str]
    previous: Scores | None = Field(
        description="The previous version's, on the new labelled rows of the tasks that it had."
    )
    summary: str = Field("", description="In plain words. The report's summary begins with it.")


class Report(BaseModel):
    """Held-out scores beside one model per task, one pooled model and plain boosted trees."""

    metric: Metric
    higher_is_better: bool
    summary: str = Field(description="The findings in plain words.")
    sharing_helped: bool
    validation: Validation
    model: Scores
    independent: Scores | None
    pooled: Scores | None
    versus_independent: Comparison | None
    versus_pooled: Comparison | None
    boosted: Scores | None = Field(None, description="With the task as a category; for tables.")
    versus_boosted: Comparison | None = None
    last_period: Scores | None = Field(
        None, description="With a time column: the same period last year, or else the last label."
    )
    versus_last_period: Comparison | None = None
    new_ids: NewIdsReport | None = Field(None, description="Where an id column's values repeat.")
    owed_to_trees: bool = Field(False, description="Most of the gain is beyond a linear model.")
    members: list[MemberInfo] = Field([], description="What the model is made of.")
    search: list[SearchPoint]
    spectrum: list[float] = Field([], description="The importance of every shared feature.")
    shared_features: list[SharedFeature] = Field([], description="The most important ones.")
    findings: dict[str, Any] = Field({}, description="What this method finds, such as outliers.")
    importance: list[Importance] = Field([], description="The columns that matter most, in order.")
    coverage: list[Coverage] = Field([], description="Of the intervals, at some usual levels.")
    held_out: HeldOutSample | None = None
    reliability: list[ReliabilityBin] = Field([], description="For classes.")
    update: UpdateReport | None = Field(None, description="For a version that an update made.")
    parts: list["Report"] = Field(
        [], description="Where label columns were fitted in several parts, the report of each."
    )
    has_later_tasks: bool = Field(False, description="Tasks were added or replaced after it.")

    def by(self, column: str) -> "Report":
        """This report with the values of one key column, such as the stores, for its tasks."""
        if column not in (known := self.model.by_key):
            has = f"It has {listed(list(known), 'column')}." if known else "Its tasks have no keys."
            raise InputError(f"The report has no key column {quoted(column)}. {has}")
        scored = {name: value for name, value in self if isinstance(value, Scores | Comparison)}
        tasks = {
            k: scores.model_copy(update={"tasks": scores.by_key[column]})
            for k, scores in scored.items()
        }
        return self.model_copy(update=tasks | {"parts": [part.by(column) for part in self.parts]})

    def to_frame(self, part: result_frames.ReportPart = "tasks") -> Any:
        """A pandas DataFrame: by default each task's score and gain over each baseline."""
        return result_frames.of_report(self, part)

    def plot(self) -> Any:
        """A matplotlib Figure of the scores, the gains and the columns. Needs the extra `plot`."""
        return plot_report(self)

    def _repr_html_(self) -> str:
        return overviews.of_report(self)

    def __repr__(self) -> str:
        return f"Report(summary={self.summary!r}, …)"


class Weights(BaseModel):
    intercept: float
    weights: dict[str, float]


class Output(Weights):
    """One score's weights, as `common` plus `deviation` where tasks share their features."""

    label: Label | None = Field(None, description="The class scored; null for regression.")
    common: Weights | None = None
    deviation: Weights | None = None
    standard_errors: Weights | None = Field(
        None, description="Of `intercept` and `weights`, where the method gives them."
    )
    common_standard_errors: Weights | None = Field(None, description="Likewise, of `common`.")


class Coefficients(BaseModel):
    task: str
    units: str = Field(description="What the weights multiply, and what they add up to.")
    outputs: list[Output]
    member: MemberInfo | None = Field(None, description="The member whose weights these are.")

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for the intercept and for each column, class by class."""
        return result_frames.of_coefficients(self)

    def _repr_html_(self) -> str:
        return overviews.of_coefficients(self)
