"""Times that are written with a zone."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from jointfit.features.columns import Date
from jointfit.training.updates import update
from tests.support.files import (
    EXACT,
    as_csv,
    fit,
    of_release,
    restored,
    saved,
    values,
)


def shop_days(start, n, zone):
    days = pd.date_range(start, periods=n, tz=zone)
    return pd.DataFrame({"day": days, "y": np.where(days.day_of_week >= 5, 150.0, 100.0)})


ZONED = {
    "csv": as_csv,
    "words": lambda t: as_csv(t, date_format="%d %b %Y %H:%M %z"),
    "parquet": lambda t: saved(t.to_parquet),
}


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Tokyo"])
@pytest.mark.parametrize("form", ZONED)
def test_the_weekday_is_the_one_written(read, answer, zone, form):
    dataset = read({"rows": ZONED[form](shop_days("2024-01-01", 42, zone))}, detect_time=False)
    model = fit(replace(dataset, problem="regression"), **EXACT)
    new, expected = shop_days("2024-02-09", 4, zone), pytest.approx([100, 150, 150, 100], abs=1e-3)
    assert values(dataset)[0] == [pd.Timestamp("2024-01-01", tz=zone).timestamp()]
    assert answer(model, {"rows": ZONED[form](new)}).predictions == expected
    assert model.predict(new, "rows") == expected
    assert model.predict(shop_days("2024-02-09", 4, None), "rows") == expected
    instant = [datetime.fromisoformat(f"2024-02-{t}") for t in ("10T00:00+09", "09T15:00+00")]
    assert model.predict([{"day": day} for day in instant], "rows") == pytest.approx(
        [150 if zone == "Asia/Tokyo" else 100] * 2
    )


def test_a_stored_date_feature_still_follows_utc(read):
    frame = read("day,y\n1970-01-03T00:00+01:00,1\n").frames[0]
    old = Date.restore({"column": 0, "mean": 0.0, "periods": ["weekday"]}, {})
    assert (old.apply(frame, [])[0, -1], replace(old, local=True).apply(frame, [])[0, -1]) == (0, 1)


def hours(start, n, zone, task="a"):
    """The label peaks at noon by the local clock."""
    when = pd.date_range(start, periods=n, freq="h", tz=zone)
    return pd.DataFrame({"task": task, "when": when, "y": 150.5 - abs(when.hour - 12)})


def seen_from(table, zone):
    return table.assign(when=[t.tz_convert(zone) for t in table.when])


@pytest.mark.parametrize(
    ("trained", "start", "asked"),
    [
        ("-05:00", "2023-11-06", "2023-11-13"),
        ("UTC", "2023-11-06", "2023-11-13"),
        ("Europe/Berlin", "2024-03-27", "2024-04-04"),
    ],
)
@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", None])
def test_the_same_instants_give_the_same_answers(read, answer, trained, start, asked, zone):
    dataset = read(as_csv(hours(start, 168, trained)))
    model, new = fit(dataset, "seasonal", params={}), hours(asked, 24, trained)
    rows, expected = seen_from(new, zone), model.predict(new, "a")
    if zone is None:  # Without a zone, a time is on the model's clock.
        rows = new.assign(when=new.when.dt.tz_localize(None))
    assert np.argmax(expected) == 12
    assert answer(model, as_csv(rows)).predictions == pytest.approx(expected)
    assert model.predict(rows, "a") == pytest.approx(expected)
    joined = update(model, [dataset], restored(read(as_csv(rows)))).dataset
    whole = read(as_csv(pd.concat([hours(start, 168, trained), new])))
    assert joined.time.tolist() == whole.time.tolist()
    assert joined.local_time.tolist() == whole.local_time.tolist()


def test_summer_time_is_kept_after_a_winter_of_training(read):
    winter, summer = (hours(day, 96, "America/New_York") for day in ("2024-03-04", "2024-03-11"))
    by_offset = fit(read(as_csv(winter)), "seasonal", params={})
    by_name = fit(read({"rows": saved(winter.to_parquet)}), "seasonal", params={})
    assert np.argmax(by_offset.predict(summer[:24], "a")) == 12
    assert np.argmax(by_name.predict(seen_from(summer[:24], "UTC"), "a")) == 12


def test_each_task_keeps_its_own_zone(read):
    zones = {"tokyo": "Asia/Tokyo", "lima": "America/Lima"}
    text = as_csv(pd.concat(hours("2024-01-01", 96, zone, task) for task, zone in zones.items()))
    model = fit(read(text), "seasonal", params={})
    for task, zone in zones.items():
        assert np.argmax(model.predict(seen_from(hours("2024-01-05", 24, zone), "UTC"), task)) == 12


def test_a_stored_model_still_follows_the_clock_as_written(read):
    model = fit(
        of_release(read(as_csv(hours("2024-01-01", 96, "-05:00"))), 2), "seasonal", params={}
    )
    assert np.argmax(model.predict(hours("2024-01-05", 24, "UTC"), "a")) == 12
