"""The API's fields as flags, declared once for every command that takes them."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from jointfit.errors import InputError


def _flag(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


_FILE_HELP = "Files, folders or URLs such as s3://bucket/rows.csv; - for stdin."
#: `with_flag_groups` gives a command each as a Path, a URL, or the `Sql` of its flag --sql.
Files = Annotated[list[Any], typer.Argument(metavar="FILE", help=_FILE_HELP)]
FilesOrNone = Annotated[list[Any] | None, typer.Argument(metavar="FILE", help=_FILE_HELP)]
_FileNames = Annotated[list[str] | None, typer.Argument(metavar="FILE", help=_FILE_HELP)]
_Query = Annotated[
    tuple[str, str] | None, _flag("URL QUERY", "Read the rows of a SQL query as a FILE.", "--sql")
]
Output = Annotated[
    str | None, _flag("OUT", "A file or a URL, instead of stdout.", "--output", "-o")
]
Interval = Annotated[float | None, _flag("LEVEL", "Such as 0.9: add bounds, or sets of classes.")]
Threshold = Annotated[float | None, _flag("P", "Instead of the model's, for two classes.")]
TotalBy = Annotated[
    list[str] | None, _flag("COLUMN", "Write totals by this key column, or `all`. Repeatable.")
]
ModelRef = Annotated[
    str, typer.Argument(metavar="MODEL", help="An id, a name, NAME@VERSION or NAME@ALIAS.")
]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="A job's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Everything = Annotated[bool, typer.Option("--all", help="Show every task, column and trial.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Queue the job, print it and return.")]
EdgesFile = Annotated[
    Path | None, _flag("FILE", "For `graph`: rows of two tasks, and perhaps a weight.", "--edges")
]
OrderFile = Annotated[
    Path | None, _flag("FILE", "For `temporal`: the tasks from first to last.", "--order")
]
DatasetId = Annotated[
    str | None, _flag("ID", "Use a stored data set instead of files.", "--dataset-id", "--dataset")
]
UnknownTask = Annotated[
    Literal["error", "shared"],
    typer.Option(help="`shared` answers for a new task from what the others have in common."),
]


def _list(metavar: str, help: str, name: str) -> Any:
    """A flag to repeat, which reads better in the singular and is the API's in the plural."""
    return _flag(metavar, f"{help} Repeat for several.", f"--{name}s", f"--{name}")


@dataclasses.dataclass
class ReadFlags:
    """How files are read: the options of `POST /v1/datasets`."""

    problem: Annotated[
        str | None,
        _flag("regression|classification", 'Or by label column: {"grade": "classification"}.'),
    ] = None
    feature_space: Annotated[
        str | None, _flag("shared|per_task", "Whether a column means the same in every task.")
    ] = None
    task_column: Annotated[
        list[str] | None,
        _flag("COLUMN", "By default `task`, or else each file is a task. Repeat for several."),
    ] = None
    task_names: Annotated[list[str] | None, _list("NAME", "A file's task.", "task-name")] = None
    label_columns: Annotated[
        list[str] | None, _list("COLUMN", "By default `y`, `label` or `target`.", "label-column")
    ] = None
    label_map: Annotated[str | None, _flag("JSON", 'Relabel: {"task": {"old": "new"}}.')] = None
    unlabelled_value: Annotated[str | None, _flag("LABEL", "A label that stands for none.")] = None
    text_columns: Annotated[list[str] | None, _list("COLUMN", "Free text.", "text-column")] = None
    image_columns: Annotated[
        list[str] | None, _list("COLUMN", "Names of image files.", "image-column")
    ] = None
    views: Annotated[str | None, _flag("JSON", 'Groups of columns: {"page": ["word_*"]}.')] = None
    categorical_columns: Annotated[
        list[str] | None, _list("COLUMN", "Categories.", "categorical-column")
    ] = None
    numeric_columns: Annotated[
        list[str] | None, _list("COLUMN", "Numbers, whatever they look like.", "numeric-column")
    ] = None
    ignore_columns: Annotated[
        list[str] | None, _list("COLUMN", "Leave it out.", "ignore-column")
    ] = None
    sparse_records: Annotated[
        bool, typer.Option("--sparse-records", help="A key absent from a record is zero.")
    ] = False
    time_column: Annotated[str | None, _flag("COLUMN", "Validate on later rows.")] = None
    detect_time: Annotated[
        bool | None,
        typer.Option(help="Where tasks have about one row a date, make it the time column."),
    ] = None
    absent_rows: Annotated[str | None, _flag("missing|zero", "What a date with no row means.")] = (
        None
    )
    weight_column: Annotated[str | None, _flag("COLUMN", "Each row's weight.")] = None
    exposure_column: Annotated[str | None, _flag("COLUMN", "Multiplies the expected label.")] = None
    missing_values: Annotated[
        list[str] | None, _list("VALUE", "A code for missing, such as -9999.", "missing-value")
    ] = None
    detect_missing: Annotated[
        bool | None, typer.Option(help="Read a clear code such as -9999 as missing.")
    ] = None
    group_column: Annotated[str | None, _flag("COLUMN", "Validate on whole groups.")] = None
    fold_column: Annotated[str | None, _flag("COLUMN", "Validate on these folds.")] = None
    index_base: Annotated[int | None, _flag("0|1", "The first svmlight index.")] = None
    decimal: Annotated[str | None, _flag(".|,", "The decimal mark.")] = None
    date_order: Annotated[str | None, _flag("dmy|mdy", "How to read 01/02/2024.")] = None
    sheets: Annotated[list[str] | None, _list("SHEET", "A workbook's sheet.", "sheet")] = None
    variables: Annotated[
        list[str] | None, _list("NAME", "A MATLAB file's variable or struct.", "variable")
    ] = None
    encoding: Annotated[str | None, _flag("NAME", "Of text that is not Unicode or cp1252.")] = None

    def fields(self) -> dict[str, Any]:
        given = dataclasses.asdict(self) | {"problem": self.problem and _value(self.problem)}
        return {
            name: value
            for name, value in given.items()
            if value is not None and (value is not False or name.startswith("detect_"))
        }


@dataclasses.dataclass
class JobFlags:
    """What is trained: the fields of `POST /v1/jobs`."""

    name: Annotated[str | None, _flag("NAME", "Make the model this name's next version.")] = None
    method: Annotated[str | None, _flag("METHOD", "`auto`, or one of `jointfit methods`.")] = None
    params: Annotated[
        list[str] | None,
        _flag(
            "NAME=VALUE",
            "A parameter of the method; a list such as gamma=0.1,1,10 is searched. "
            "Repeat for several, or give one JSON object.",
            "--params",
            "--param",
            "-p",
        ),
    ] = None
    horizon: Annotated[int | None, _flag("N", "How many steps ahead you will forecast.")] = None
    known_labels: Annotated[
        bool | None, typer.Option("--known-labels", help="A row's other labels inform its answer.")
    ] = None
    costs: Annotated[
        list[str] | None,
        _flag("ERROR=COST", "Of false_negative and false_positive.", "--costs", "--cost"),
    ] = None
    effort: Annotated[str | None, _flag("normal|high", "`high` tries slower members too.")] = None
    preprocess: Annotated[str | None, _flag("auto|none", "`none` takes numbers as given.")] = None
    label_scale: Annotated[
        str | None,
        _flag("auto|shared|per_task", "`auto` rescales tasks that clearly differ in size."),
    ] = None
    metric: Annotated[
        str | None,
        _flag(
            "METRIC",
            "What the search optimises: rmse, relative_rmse or mae; log_loss, accuracy, "
            "balanced_accuracy, roc_auc or average_precision. By default the first.",
        ),
    ] = None
    positive_class: Annotated[
        str | None, _flag("LABEL", "Of two classes; by default the later in sorted order.")
    ] = None
    threshold: Annotated[
        float | None, _flag("P", "Predict the positive class from this probability up; 0.5.")
    ] = None
    report: Annotated[
        str | None, _flag("auto|true|false", "Compare with `independent` and `pooled`.")
    ] = None
    seed: Annotated[int | None, _flag("N", "For the folds and random starts; 0.")] = None
    text_encoder: Annotated[
        str | None, _flag("auto|none|NAME", "`auto` tries those of `jointfit encoders list`.")
    ] = None
    image_encoder: Annotated[str | None, _flag("auto|none|NAME", "Likewise, for images.")] = None

    def fields(self) -> dict[str, Any]:
        given = dataclasses.asdict(self) | {
            "params": self.params and _parameters(self.params, "--param"),
            "costs": self.costs and _parameters(self.costs, "--cost"),
            "report": self.report and _value(self.report),
        }
        return {name: value for name, value in given.items() if value is not None}


def _parameters(settings: list[str], flag: str) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if isinstance(whole := _value(setting), dict):
            params |= whole
        elif equals and not setting.startswith("{"):
            params[name.strip().replace("-", "_")] = _value(text.strip())
        else:
            raise InputError(f"{flag} takes NAME=VALUE or a JSON object, not {setting!r}.")
    try:
        json.dumps(params, allow_nan=False)
    except ValueError:
        raise InputError(f"{flag} takes finite numbers only.") from None
    return params


def _value(text: str) -> Any:
    """JSON, or else a number, a word or a comma-separated list of them."""
    for parse in json.loads, float:
        with suppress(ValueError):
            return parse(text)
    if len(items := text.strip("[]").split(",")) > 1:
        return [_value(item.strip()) for item in items]
    return {"true": True, "false": False}.get(text.lower(), text)


@dataclasses.dataclass
class RowFlags:
    """How to read the rows to predict. The names are the API's."""

    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="The task of every row, whatever it says.")
    ] = None
    default_task: Annotated[
        str | None, typer.Option(metavar="NAME", help="The task of rows that name none.")
    ] = None
    task_column: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="By default as in training.")
    ] = None
    task_names: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeated: one for each file.")
    ] = None
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of text that is not Unicode or as trained.")
    ] = None
    variables: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeated: of a MATLAB file, to read.")
    ] = None
    keep_columns: Annotated[
        list[str] | None, _list("COLUMN", "Copy it to the output, as for an id.", "keep-column")
    ] = None
    unknown_task: UnknownTask = "error"

    def fields(self) -> dict[str, Any]:
        return {
            name: None if value == [] else value for name, value in dataclasses.asdict(self).items()
        }


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a parameter such as `ReadFlags` as a flag of its own."""
    expanded: list[inspect.Parameter] = []
    groups, needs_files = {}, False
    for parameter in inspect.signature(command, eval_str=True).parameters.values():
        if parameter.annotation in (ReadFlags, JobFlags, RowFlags):
            groups[parameter.name] = parameter.annotation
            expanded += inspect.signature(parameter.annotation).parameters.values()
        elif parameter.name == "files":
            needs_files = parameter.default is parameter.empty
            expanded.append(parameter.replace(annotation=_FileNames, default=None))
            expanded.append(parameter.replace(name="sql", annotation=_Query, default=None))
        else:
            expanded.append(parameter)

    @functools.wraps(command)
    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*[values.pop(field.name) for field in dataclasses.fields(group)])
        if "files" in values:
            values["files"] = _locations(values["files"] or [], values.pop("sql"), needs_files)
        command(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in expanded]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in expanded}
    return call


def _locations(names: list[str], query: tuple[str, str] | None, needed: bool) -> list[Any]:
    from jointfit.client.locations import Sql, is_url

    if needed and not names and not query:
        raise InputError("Name the files to read, or give --sql URL QUERY.")
    found: list[Any] = [name if is_url(name) else Path(name) for name in names]
    return [*found, Sql(*query)] if query else found
