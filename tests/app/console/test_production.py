"""The screens for a model in use: costs, batch jobs, monitoring and an alias's history."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.support.api import QUICK
from tests.support.commands import saved, table, unique
from tests.support.console import (
    assert_suits_everyone,
    bars,
    button,
    card,
    choose_rows,
    downloaded,
    field,
    numbers,
    open_everything,
    visit,
)


def test_costs_are_typed_as_two_numbers(page, client):
    dataset = client.upload(table().assign(y=lambda rows: np.where(rows.y > 0, "yes", "no")))
    visit(page, f"datasets/{dataset.id}")
    field(page, "Method").select_option("pooled")
    open_everything(page)
    field(page, "Costs: false negative").fill("9")
    field(page, "Costs: false positive").fill("1")
    button(page, "Train").click()
    expect(card(page, "Settings")).to_contain_text("yes, from probability 0.1")
    expect(card(page, "Did sharing help?")).to_contain_text("mistakes cost")


def test_a_batch_job_skips_a_bad_row_and_gives_its_answers(page, client, tmp_path):
    model, rows = client.train(client.upload(table()), **QUICK), table().astype({"a": object})
    rows.loc[7, "a"] = "abc"
    visit(page, f"models/{model.id}")
    choose_rows(page, saved(rows, tmp_path / "rows.csv"))
    page.get_by_label("skip bad rows").check()
    button(page, "Start a batch job").click()
    assert numbers(card(page, "Answers").locator("strong")) == [59, 1]
    answers = pd.read_csv(downloaded(page, "Download as CSV"))
    expected = client.predict(model, rows.drop(7)).predictions
    np.testing.assert_allclose(answers.prediction.drop(7), expected)
    assert "abc" in pd.read_parquet(downloaded(page, "Download as Parquet")).error[7]
    assert_suits_everyone(page)


def test_monitoring_names_the_column_that_drifted(page, client, tmp_path):
    model, rows = client.train(client.upload(table(n=60)), **QUICK), table(n=60)
    visit(page, f"models/{model.id}")
    monitoring = card(page, "Monitoring")
    expect(monitoring).to_contain_text("It has predicted no rows")
    client.predict(model, rows.assign(b=100 * rows.b))
    button(page, "Refresh").click()
    expect(monitoring.locator(".tile strong")).to_have_text(["180", "1 of 3", "drifted"])
    assert [name for name, label in bars(monitoring).items() if "drifted" in label] == ["b"]
    expect(monitoring.locator(".bars.worse")).to_be_visible()

    open_everything(page)
    field(page, "Files to check").set_input_files(saved(rows[:90], tmp_path / "rows.csv"))
    button(page, "Check for drift").click()
    expect(monitoring.locator("[aria-live] strong")).to_contain_text(["90", "0 of 3"])
    assert_suits_everyone(page)


def test_an_alias_shows_its_moves_and_goes_back(page, client):
    dataset, name = client.upload(table()), unique("m")
    for version in 1, 2:
        model = client.train(dataset, name=name, **QUICK)
        client.set_alias(name, "live", version)
    page.on("dialog", lambda question: question.accept())
    visit(page, f"models/{model.id}")
    page.get_by_text("History of live").click()
    moves = page.get_by_role("group", name="Moves of live").locator("td:first-child")
    expect(moves).to_have_text(["From version 1 to 2", "Set to version 1"])
    button(page, "Move live back to version 1").click()
    expect(page.locator(".title .badge")).to_have_count(0)
    assert client.model(f"{name}@live").version == 1
    page.get_by_text("History of live").click()
    expect(moves).to_contain_text(["Moved back to version 1", "undone", "Set to version 1"])
    expect(page.get_by_role("button", name="back to version")).to_have_count(0)
    assert_suits_everyone(page)
