"""One table, as different programs export it, trains one model and gets one answer."""

import csv

import numpy as np
import pytest

from tests.support.files import (
    as_csv,
    fit,
    flats,
    saved,
    zipped,
)


def from_r(table, **options):
    numbered = table.set_axis(range(1, len(table) + 1))
    return numbered.to_csv(quoting=csv.QUOTE_NONNUMERIC, **options)


def ruled(table, separator, rule):
    return as_csv(table, sep=separator).replace(
        "\n", f"\n{rule.join(['----'] * table.shape[1])}\n", 1
    )


def orient(name):
    return lambda t: t.to_json(orient=name, date_format="iso")


TEXT = dict.fromkeys(["task", "plan", "sold"], "U12")
EXPORTS = {
    "R write.csv": from_r,
    "R write.csv2": lambda t: from_r(t, sep=";", decimal=","),
    "R write.table": lambda t: from_r(t, sep=" ", index_label=False),
    "Google Sheets": lambda t: as_csv(
        t.assign(price=t.price.map("${:,.2f}".format)), date_format="%b %d, %Y"
    ),
    "SPSS": lambda t: (
        "\ufeff" + as_csv(t.astype({"lift": int}), sep=";", decimal=",", date_format="%d-%b-%Y")
    ),
    "PostgreSQL": lambda t: as_csv(
        t.assign(lift=t.lift.map({True: "t", False: "f"})), date_format="%Y-%m-%d 00:00:00+00"
    ),
    "psql": lambda t: ruled(t, "|", "+").replace("|", " | ") + f"({len(t)} rows)\n",
    "sqlcmd": lambda t: ruled(t, ",", ",") + f"\n({len(t)} rows affected)\n",
    "Markdown": lambda t: "".join(f"|{line}|\n" for line in ruled(t, "|", "|").splitlines()),
    "code fence": lambda t: f"```csv\n{as_csv(t)}```\n",
    "Spark": lambda t: zipped({"out/_SUCCESS": "", "out/part-00000.csv": as_csv(t)}),
    "xlsx with an index": lambda t: saved(t.to_excel),
    "Parquet with an index": lambda t: saved(t.set_axis(t.index[::-1] ** 2).to_parquet),
    "Parquet of categories": lambda t: saved(
        t.astype({"task": "category", "plan": "category"}).to_parquet
    ),
    "Parquet of bytes": lambda t: saved(t.assign(task=t.task.str.encode("utf-8")).to_parquet),
    "structured npy": lambda t: saved(
        lambda f: np.save(f, t.astype({"sold": str}).to_records(index=False, column_dtypes=TEXT))
    ),
    **{f"JSON {name}": orient(name) for name in ("records", "split", "index", "columns", "table")},
    "JSON by row name": lambda t: orient("index")(t.rename(index="row {}".format)),
    "JSON of text": lambda t: t.astype(str).to_json(orient="records"),
    "JSON Lines with CR": lambda t: t.to_json(
        orient="records", lines=True, date_format="iso"
    ).replace("\n", "\r"),
}


@pytest.mark.parametrize("way", EXPORTS)
def test_an_export_reads_as_the_table_it_came_from(read, predict, way):
    table, export = flats(), EXPORTS[way]
    clean = fit(read(as_csv(table)), "independent")
    expected = clean.answer(table, list(table.task)).predictions
    assert predict(fit(read({"rows": export(table)}), "independent"), as_csv(table)) == expected
    assert predict(clean, {"rows": export(table)}) == expected
    assert predict(clean, {"rows": export(table.drop(columns="y")[1:2])}) == expected[1:2]
