"""Times that are written with a zone."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from jointfit.features.columns import Date
from tests.support.files import (
    EXACT,
    as_csv,
    fit,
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
    assert model.predict([{"day": day} for day in instant], "rows") == pytest.approx([150, 100])


def test_a_stored_date_feature_still_follows_utc(read):
    frame = read("day,y\n1970-01-03T00:00+01:00,1\n").frames[0]
    old = Date.restore({"column": 0, "mean": 0.0, "periods": ["weekday"]}, {})
    assert (old.apply(frame, [])[0, -1], replace(old, local=True).apply(frame, [])[0, -1]) == (0, 1)
