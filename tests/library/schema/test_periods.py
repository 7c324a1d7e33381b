"""Days, weeks, months and quarters are the same periods, however they are written or laid out."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jointfit import JointRegressor
from jointfit.errors import InputError
from jointfit.io.options import Limits, ReadOptions
from jointfit.schema.read import Like, read_files
from jointfit.training.updates import update
from tests.support.files import as_csv, fit, of_release, restored, saved, sizes, warned, workbook
from tests.support.training import reloaded

GERMAN = np.array("Jan Feb Mrz Apr Mai Jun Jul Aug Sep Okt Nov Dez".split())  # noqa: SIM905


def text(form):
    return lambda t: {"when": t.strftime(form)}


def quarters(form):
    return lambda t: {"when": t.to_period("Q").strftime(form)}


def iso(t):
    return t.isocalendar().to_numpy(int).T


#: From the periods' first days to the columns that spell them.
ANY = {
    **{form: text(form) for form in ("%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y", "%Y%m%d")},
    "serial": lambda t: {"when": (t - pd.Timestamp("1899-12-30")).days},
    "epoch": lambda t: {"when": (t - pd.Timestamp("1970-01-01")) // pd.Timedelta("1s")},
    "three columns": lambda t: {"Year": t.year, "Month": t.month, "Day": t.day},
}
MONTHS = ("%Y%m", "%Y-%m", "%Y.%m", "%m.%Y", "%m-%Y", "%b-%y", "%b %y", "%y-%b", "%B %Y", "%YM%m")
WEEKS = ("%G%V", "%G-%V", "%G.%V", "%G W%V", "%G-W%V", "%GW%V", "W%V %G", "KW %V/%G", "%V/%G")
QUARTERS = ("%Y-Q%q", "%YQ%q", "Q%q %Y", "Q%q-%y", "%qQ%y", "%Y%q", "%Y.%q", "%Y-%q", "%Y0%q")
DECIMAL = {"decimal": lambda t: {"when": np.round(t.year + (t.month - 1) / 12, 3)}}
SPELLINGS = {
    "D": ANY | {"%m/%d/%y": text("%m/%d/%y")},
    "W-MON": ANY
    | {form: text(form) for form in WEEKS}
    | {"pandas": lambda t: {"when": t.to_period("W").astype(str)}}
    | {"two columns": lambda t: {"YEAR": iso(t)[0], "WEEK": iso(t)[1]}},
    "MS": ANY
    | DECIMAL
    | {form: text(form) for form in MONTHS}
    | {"two columns": lambda t: {"year": t.year, "month": t.month}}
    | {"named months": lambda t: {"Jahr": t.year, "Monat": GERMAN[t.month - 1]}},
    "QS": ANY
    | DECIMAL
    | {form: quarters(form) for form in QUARTERS}
    | {"two columns": lambda t: {"year": t.year, "qtr": "Q" + t.quarter.astype(str)}},
}
#: Layouts with a column a period. The names of those must not be taken for a row of numbers.
WIDE = {"D": "%Y-%m-%d", "W-MON": "%G-W%V", "MS": "%b-%y", "QS": "%Y%m%d"}


def series(step="MS", n=36, start="2019-01-01", seed=0):
    """Two tasks with a season, and their periods."""
    times, rng = pd.date_range(start, periods=n, freq=step), np.random.default_rng(seed)
    season = np.sin(2 * np.pi * (times.day_of_week / 7 if step == "D" else times.day_of_year / 365))
    return times, np.round(
        [[100], [250]] * (1 + 0.3 * season.to_numpy()) + rng.normal(size=(2, n)), 1
    )


def long(spell, times, y):
    columns = {name: np.tile(cells, len(y)) for name, cells in spell(times).items()}
    tasks = np.repeat(list("ab")[: len(y)], len(times))
    return pd.DataFrame({"task": tasks, **columns, "y": y.ravel()})


def wide(form, times, y):
    return pd.DataFrame(y, pd.Index(list("ab"), name="task"), times.strftime(form)).reset_index()


def forecaster(dataset):
    return reloaded(fit(dataset, "seasonal", params={}))


@pytest.mark.parametrize("step", SPELLINGS)
@settings(max_examples=2, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(start=st.dates(date(1995, 1, 1), date(2010, 1, 1)), seed=st.integers(0, 99))
def test_every_spelling_and_layout_gives_the_same_forecasts(read, answer, step, start, seed):
    times, y = series(step, n := 64 if step == "W-MON" else 34, start, seed)
    past, future = (times[: n - 4], y[:, :-4]), (times[n - 4 :], y[:, -4:])
    plain = text("%Y-%m-%d")
    clean = forecaster(read(as_csv(long(plain, *past))))
    expected = clean.predict(rows := long(plain, *future), rows.task)
    assert np.ptp(expected[:4]) > 0.1
    for name, spell in SPELLINGS[step].items():
        dataset, rows = read(as_csv(long(spell, *past))), long(spell, *future)
        model = fit(dataset, "seasonal", params={})
        assert_allclose(answer(model, as_csv(rows)).predictions, expected, err_msg=name)
        assert_allclose(model.predict(rows.to_dict("records")[:1], "a"), expected[0], err_msg=name)
    model = forecaster(read(as_csv(wide(WIDE[step], *past))))
    assert_allclose(model.predict([{"time": t} for t in future[0]], "a"), expected[:4])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ","), ("\t", ","), ("|", ".")])
@pytest.mark.parametrize(
    ("form", "end", "title"),
    [("%Y-%m-%d", "\n", ""), ("%d.%m.%Y", "\r\n", "Ventes réalisées"), ("%m/%d/%y", "\r", "Été")],
)
def test_a_dated_table_with_accents_however_it_is_saved(
    read, encoding, sep, decimal, form, end, title
):
    times, y = series("D", 20)
    table = long(text(form), times, y).replace({"task": {"a": "Zürich", "b": "Besançon"}})
    table = table.assign(météo=["ensoleillé", "gelé"] * 20)
    lines = table.to_csv(sep=sep, decimal=decimal, index=False).splitlines()
    lines = [*([title, ""] if title else []), *lines[:9], "", sep * 3, *lines[9:], ""]
    dataset = read(end.join(lines).encode(encoding))
    assert list(dataset.task_names) == ["Zürich", "Besançon"]
    assert_allclose(dataset.labels.y, y.ravel())
    assert list(dataset.time.astype("M8[s]")) == list(np.tile(times, 2))
    assert set(dataset.frames[0].strings[0].values) == {"ensoleillé", "gelé"}


@pytest.fixture(params=["like the model", "stored without options"])
def newer(request, sources):
    def read(model, table):
        like = Like(model.schema, "regression") if request.param == "like the model" else None
        return restored(read_files(sources(as_csv(table)), ReadOptions(), Limits(), like))

    return read


MONTH_END = {"ends": lambda t: {"when": (t + pd.offsets.MonthEnd()).strftime("%Y-%m-%d")}}
SUNDAY = {"ends": lambda t: {"when": (t + pd.Timedelta(days=6)).strftime("%Y-%m-%d")}}


@pytest.mark.parametrize(
    ("step", "first", "later"),
    [
        ("MS", "%Y%m", "%b-%y"),
        ("MS", "%Y-%m-%d", "%Y%m"),
        ("MS", "ends", "%Y-%m"),
        ("MS", "decimal", "ends"),
        ("MS", "two columns", "two columns"),
        ("MS", "named months", "named months"),
        ("W-MON", "ends", "%G W%V"),
        ("QS", "%YQ%q", "serial"),
    ],
)
@pytest.mark.parametrize("n_later", [2, 6])
def test_a_period_written_in_two_ways_is_one(read, newer, step, first, later, n_later):
    spellings = SPELLINGS[step] | (SUNDAY if step == "W-MON" else MONTH_END)
    times, y = series(step, 30 + n_later - 1)
    dataset = restored(read(as_csv(long(spellings[first], times[:30], y[:, :30]))))
    model, rows = forecaster(dataset), long(spellings[later], times[29:], y[:, 29:])
    same = long(spellings[first], times[29:], y[:, 29:])
    assert_allclose(model.predict(rows, rows.task), model.predict(same, same.task))
    updated, joined = update(model, [dataset], newer(model, rows))
    whole = read(as_csv(long(spellings[first], times, y)))
    assert joined.local_time.tolist() == whole.local_time.tolist()
    assert_allclose(updated.predict(rows, rows.task), forecaster(whole).predict(same, same.task))


def test_a_few_later_numbers_count_what_the_training_did(read):
    model = forecaster(read(as_csv(long(text("%Y-%m-%d"), *series("W-MON", 60)))))
    asked = [{"when": cell} for cell in (202010, "2020-10", "2020-03-02")]
    assert np.ptp(model.predict(asked, "a")) == 0


def test_first_and_last_days_in_one_table_are_one_month(read):
    times, y = series()
    table = long(text("%Y-%m"), times, y).assign(when=[*times, *(times + pd.offsets.MonthEnd())])
    assert len(np.unique(read(as_csv(table)).time)) == 36


def test_days_sent_to_a_model_of_months_are_not_merged(read, newer):
    dataset = read(as_csv(long(text("%F"), *series())))
    rows = newer(model := forecaster(dataset), long(text("%F"), *series("D", 9, "2022-01-01")))
    assert len(np.unique(update(model, [dataset], rows).dataset.time)) == 45


@pytest.mark.parametrize("form", ["parquet", "xlsx", "json", "frame"])
def test_periods_in_typed_formats(read, form):
    times, y = series()
    table = long(SPELLINGS["MS"]["two columns"], times, y)
    content = {
        "parquet": saved(
            long(text("%F"), times, y).assign(when=[*times.to_period()] * 2).to_parquet
        ),
        "xlsx": workbook(sales=wide("%F", times, y).set_axis(["task", *times], axis=1)),
        "json": table.to_json(orient="records"),
    }
    if form == "frame":
        fitted = JointRegressor("seasonal", report=False)
        with pytest.warns(match="together are the time"):
            fitted.fit(table.drop(columns="y"), table.y)
        assert_allclose(fitted.predict(table.drop(columns="y")), table.y, rtol=0.1)
    else:
        assert (read({"rows": content[form]}).time.astype("M8[s]") == np.tile(times, 2)).all()


@pytest.mark.parametrize("hour", [lambda t: t.hour, lambda t: t.strftime("%H:%M")])
@pytest.mark.parametrize("options", [{}, {"time_column": "Date"}])
def test_a_date_and_an_hour_are_the_time(read, answer, hour, options):
    times, y = series("h", 72)
    table = long(lambda t: {"Date": t.strftime("%F"), "Hour": hour(t)}, times, y)
    dataset = read(as_csv(table), **options)
    assert (dataset.time.astype("M8[s]") == np.tile(times, 2)).all()
    assert dataset.frames[0].width == 0
    with pytest.raises(InputError, match=r"line 2.*Add the column 'Hour'"):
        answer(forecaster(dataset), as_csv(table.drop(columns="Hour")))


@pytest.mark.parametrize("named", ["year", "month"])
def test_naming_one_part_finds_the_other(read, answer, named):
    times, y = series()
    dataset = read(as_csv(long(SPELLINGS["MS"]["two columns"], times, y)), time_column=named)
    assert (dataset.time.astype("M8[s]") == np.tile(times, 2)).all()
    with pytest.raises(InputError, match="line 2, column 'month': '13' is not a valid month"):
        answer(forecaster(dataset), "task,year,month\na,2022,13\n")


@pytest.mark.parametrize(
    "columns",
    [
        {"year": np.arange(1990, 2020)},
        {"sku": np.arange(43001, 43031)},
        {"dose": np.arange(30_000, 45_000, 500)},
        {"day": pd.date_range("2019-01-01", periods=400, freq="D").strftime("%b-%d")[:365:5]},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_what_only_looks_like_a_time_stays_a_feature(read, columns):
    ((name, cells),) = columns.items()
    dataset = read(as_csv(long(lambda _: columns, cells, series(n=len(cells))[1])))
    assert (dataset.time, dataset.frames[0].kinds, list(dataset.frames[0].columns())) == (
        None,
        {},
        [name],
    )


def test_a_bare_year_is_the_time_once_named(read):
    dataset = read(as_csv(long(text("%Y"), *series("YS", 9))), time_column="when")
    assert str(dataset.time.astype("M8[s]")[1]) == "2020-01-01T00:00:00"


@pytest.mark.parametrize("spelling", ["%Y%m", "two columns", "named months"])
@pytest.mark.parametrize("named", [False, True])
def test_a_model_that_took_periods_as_plain_columns_still_takes_them(read, newer, spelling, named):
    table = long(SPELLINGS["MS"][spelling], *series())
    dataset = read(as_csv(table), detect_time=False)
    if named:  # As a count of steps, which is how the last release read a named number.
        plain = read(as_csv(table.assign(step=np.arange(72))), time_column="step")
        lead = table.columns[1]
        reading = plain.reading | {"options": {"time_column": lead}}
        dataset = plain.without_column(plain.column_places(lead))
        dataset = type(plain)(
            **vars(dataset) | {"time": table[lead].to_numpy(float), "reading": reading}
        )
    model = fit(dataset)
    rmse = np.sqrt(np.mean((model.predict(table, table.task) - table.y) ** 2))
    scores = model.evaluate(newer(model, table))
    assert scores.overall["rmse"] == pytest.approx(rmse, rel=0.2)
    assert scores.overall == model.evaluate(dataset).overall


@pytest.mark.parametrize("form", ["2023-11-06 {}", "06.11.2023 {}", "2023-11-06T{}:00"])
def test_hour_24_is_the_next_midnight(read, form):
    dataset = read(
        f"when,y\n{form.format('23:00')},1\n{form.format('24:00')},2\n", time_column="when"
    )
    assert dataset.time.astype("M8[s]").astype(str).tolist() == [
        "2023-11-06T23:00:00",
        "2023-11-07T00:00:00",
    ]


@pytest.mark.parametrize("wrong", ["9999-12-31", "2216-01-05", "1900-01-01", "2009-01-05"])
@pytest.mark.parametrize("options", [{}, {"time_column": "when"}])
def test_one_date_far_from_the_rest_is_named_by_line(read, wrong, options):
    table = long(text("%F"), *series("D", 60))
    table.loc[70, "when"] = wrong
    with pytest.raises(InputError, match=f"line 72, column 'when': {wrong} is far"):
        read(as_csv(table), **options)


@pytest.mark.parametrize("options", [{}, {"time_column": "when"}])
def test_a_number_that_is_no_month_is_named_by_line(read, options):
    with pytest.raises(InputError, match="line 4, column 'when': 201913 is not a date"):
        read(as_csv(long(text("%Y%m"), *series())).replace("a,201903", "a,201913"), **options)


def test_a_time_that_cannot_be_read_is_refused_in_a_row_to_predict(read, answer):
    dataset = read(as_csv(long(text("%F"), *series())))
    model, rows = forecaster(dataset), "task,when\na,2022-01-01\na,2022-02-30\n"
    with pytest.raises(InputError, match="line 3, column 'when': '2022-02-30' is not a date"):
        answer(model, rows)
    with pytest.raises(InputError, match="Record 0, column 'when'"):
        model.predict([{"when": "soon"}], "a")
    assert warned(answer(model, "task,when\na,\n"), "without a time")
    assert warned(
        answer(forecaster(of_release(dataset, 2)), rows), "line 3", "as if they had no time"
    )


def test_a_weekend_after_weekdays_alone_is_warned_of(read, answer):
    model = forecaster(read(as_csv(long(text("%F"), *series("B", 30)))))
    assert warned(answer(model, "task,when\na,2019-02-16\n"), "'when'", "Saturday")
    assert not answer(model, "task,when\na,2019-02-15\n").warnings
    assert not answer(
        forecaster(read(as_csv(long(text("%F"), *series())))), "task,when\na,2022-01-01\n"
    ).warnings


def test_a_night_after_opening_hours_alone_is_warned_of(read, answer):
    model = forecaster(read(as_csv(long(text("%F %R"), *series("bh", 80)))))
    assert warned(answer(model, "task,when\na,2019-01-15 03:00\n"), "'when'", "03:00")


THIS_YEAR = date.today().year


@pytest.mark.parametrize(
    ("years", "later"),
    [
        ([1950, 1962, 1948], 1939),
        ([1941, 1975, 1999, 2005], 2011),
        ([2019, 2020, 2021], 2023),
        ([THIS_YEAR - 1, THIS_YEAR + 1, THIS_YEAR + 20], THIS_YEAR + 25),
    ],
)
def test_two_digit_years_keep_a_column_together_and_in_the_past(read, matched, years, later):
    dataset = read("born,y\n" + "".join(f"13/05/{year % 100:02},{year}\n" for year in years))
    assert [cell.year for cell in dataset.frames[0].cells(0)] == years
    asked = pd.DataFrame({"born": [f"13/05/{later % 100:02}"]})
    for form in ("csv", "records"):
        assert str(matched(dataset, asked, form).frame.numbers.astype("M8[s]")[0, 0])[:4] == str(
            later
        )


def test_a_stored_model_keeps_its_century(read, matched):
    dataset = of_release(read("born,y\n1950-05-13,1\n1960-05-13,2\n"), 2)
    rows = matched(dataset, pd.DataFrame({"born": ["13/05/50"]}), "csv")
    assert str(rows.frame.numbers.astype("M8[s]")[0, 0])[:4] == "2050"


def test_a_column_a_month_with_gaps_totals_and_another_key(read, sources):
    times, y = series()
    table = wide("%Y-%m", times[:24], y[:, :24]).rename(columns={"task": "sku"})
    table.iloc[1, 1:4] = np.nan
    dataset = read(as_csv(table.assign(Total=y.sum(axis=1))))
    assert (sizes(dataset), dataset.frames[0].width) == ({"a": 24, "b": 21}, 0)
    model, month = forecaster(dataset), wide("%Y-%m", times[24:25], y[:, 24:25])
    files = sources(as_csv(month.rename(columns={"task": "sku"})))
    rows = read_files(files, ReadOptions(), Limits(), Like(model.schema, "regression"))
    assert sizes(update(model, [dataset], rows).dataset) == {"a": 25, "b": 22}
    with pytest.raises(InputError, match=r"line 2, under 2019-02, column 'y': 'x'"):
        read(as_csv(table).replace(f",{y[0, 1]},", ",x,", 1))


def sales(n_days=120, start="2024-01-01", seed=0):
    """Six shops' daily counts, three quarters of them 0."""
    grid = pd.MultiIndex.from_product([list("abcdef"), pd.date_range(start, periods=n_days)])
    rng, table = np.random.default_rng(seed), grid.to_frame(False, ["task", "day"])
    y = rng.integers(1, 30, len(table)) * (rng.random(len(table)) < 0.25)
    ends = table.day.isin([table.day.min(), table.day.max()])
    return table.assign(y=np.where(ends, 1, y))


@pytest.mark.parametrize("options", [{}, {"time_column": "day"}])
def test_dates_without_a_row_are_asked_about(read, options):
    whole = sales()
    sold = as_csv(whole[whole.y > 0])
    with pytest.raises(InputError, match=r"no row on 7\d% .*`absent_rows`"):
        read(sold, **options)
    assert read(sold, absent_rows="missing", **options).n_rows == (whole.y > 0).sum()
    filled, expected = read(sold, absent_rows="zero", **options), read(as_csv(whole))
    assert filled.time.tolist() == expected.time.tolist()
    assert filled.labels.y.tolist() == whole.y.tolist()


def test_an_update_fills_the_dates_since_the_last_rows(read, sources):
    old, new = sales(), sales(10, "2024-05-05", 1)
    dataset = read(as_csv(old[old.y > 0]), absent_rows="zero")
    model = forecaster(dataset)
    like = Like(model.schema, "regression")
    rows = read_files(sources(as_csv(new[new.y > 0])), ReadOptions(), Limits(), like)
    joined = update(model, [dataset], rows).dataset
    assert (joined.n_rows, joined.labels.y.sum()) == (6 * 135, old.y.sum() + new.y.sum())


def test_absent_months_and_steps(read):
    for times, expected in (("2024-01-31 2024-02-29 2024-05-31", 5), ("3 4 9", 7)):
        rows = [{"t": t, "x": k, "y": 2.5} for k, t in enumerate(times.split())]
        dataset = read({"a.json": json.dumps(rows)}, time_column="t", absent_rows="zero")
        assert dataset.labels.y.tolist() == [2.5, 2.5, *[0] * (expected - 3), 2.5]
        assert dataset.frames[0].cells(0) == [0, *[1] * (expected - 2), 2]
    assert np.diff(dataset.time).tolist() == [1] * 6


def test_closed_weekends_are_no_absent_rows(read):
    times, y = series("B", 60)
    assert (
        read(as_csv(long(text("%F"), times.delete(range(5, 60, 9)), y[:, :53] // 5))).n_rows == 106
    )


def test_zeros_need_a_time(read):
    with pytest.raises(InputError, match="`time_column`"):
        read("x,y\n1,2\n3,4\n", absent_rows="zero")
