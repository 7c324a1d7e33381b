"""The screens for other kinds of model: keyed forecasts, several label columns, and images."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from jointfit_app.encoders import store as encoders
from tests.support.commands import saved, unique
from tests.support.console import (
    assert_suits_everyone,
    button,
    card,
    downloaded,
    field,
    numbers,
    open_everything,
    upload,
    visit,
)
from tests.support.images import picture, toy_image_encoder, zip_of
from tests.support.panels import panel
from tests.support.patients import LABELS, QUICK, patients


def test_a_forecast_of_tasks_with_two_keys_has_its_band_and_totals(page, client, tmp_path):
    rows = panel(sizes=(20, 30, 50, 70)).drop(columns="truth").rename(columns={"task": "shop"})
    rows["region"], name = np.where(rows.shop < "shop 2", "north", "south"), unique("sales")
    visit(page, "upload")
    field(page, "Files").set_input_files(saved(rows, tmp_path / "sales.csv"))
    field(page, "Role of region").select_option("Task")
    field(page, "Role of shop").select_option("Task: further key")
    expect(page.locator(".roles")).to_contain_text("“region” / “shop” together")
    button(page, "Upload and read").click()
    field(page, "Model name").fill(name)
    field(page, "Method").select_option("theta")
    open_everything(page)
    field(page, "Report").select_option("true")
    button(page, "Train").click()

    forecast = card(page, "Forecast")
    field(page, "Steps ahead").fill("3")
    button(page, "Forecast").click()
    field(page, "Series").select_option("south/shop 3")
    expected = client.forecast(name, 3, ["south/shop 3"]).predictions
    assert numbers(forecast.locator("td:nth-child(2)")) == pytest.approx(expected, rel=1e-3)
    for mark in "polygon.band", ".line.ink", ".line.accent":
        expect(forecast.locator(mark)).to_be_visible()

    field(page, "Forecast for").select_option("Totals by region")
    button(page, "Forecast").click()
    expect(field(page, "Series").locator("option")).to_have_text(["north", "south"])
    totals = client.forecast(name, 3, interval=0.9, total_by=["region"]).totals
    assert numbers(forecast.locator("td:nth-child(3)")) == pytest.approx(totals.lower[:3], rel=1e-3)
    saved_totals = pd.read_csv(downloaded(page, "Download the forecast"))
    np.testing.assert_allclose(saved_totals.prediction, totals.predictions)

    field(page, "Files").set_input_files(tmp_path / "sales.csv")
    button(page, "Evaluate").click()
    expect(card(page, "Evaluate or update")).to_contain_text("Scores on 240 labelled rows")
    assert_suits_everyone(page)


def test_images_are_uploaded_in_a_zip_and_predicted_one_at_a_time(page, site, client, tmp_path):
    colours, name = ["red", "green", "blue"], unique("eye")
    files = {
        f"{t}/{colours[k % 3]}/{k}.png": picture(k % 3, k + ord(t)) for t in "ab" for k in range(12)
    }
    (archive := tmp_path / "things.zip").write_bytes(zip_of(files))
    (photo := tmp_path / "new.png").write_bytes(picture(2, 999))
    encoders.add(site.db, toy_image_encoder(name))
    upload(page, archive)
    expect(card(page, "How the columns were read")).to_contain_text("image")
    field(page, "Model name").fill(name)
    field(page, "Method").select_option("pooled")
    open_everything(page)
    expect(field(page, "Text encoder")).not_to_contain_text(name)
    field(page, "Image encoder").select_option(name)
    button(page, "Train").click()

    field(page, "image").set_input_files(photo)
    expect(page.get_by_role("img", name="The image for image")).to_be_visible()
    button(page, "Predict").click()
    expect(page.locator(".answer strong").first).to_have_text("blue")
    assert_suits_everyone(page)
    client.delete_model(name)
    client.delete_encoder(name)


def test_each_kind_of_label_column_has_its_own_report(page, client):
    model = client.train(client.upload(patients(), label_columns=LABELS), **QUICK)
    visit(page, f"models/{model.id}")
    expect(card(page, "Each task's gain")).to_contain_text("mg/dl")
    expect(card(page, "Calibration")).to_contain_text("Mean width")
    page.get_by_label("Label columns to show").select_option("ill")
    expect(card(page, "Did sharing help?")).to_contain_text("log_loss")
    expect(card(page, "Calibration")).to_contain_text("Probability of “yes”")
    assert_suits_everyone(page)
