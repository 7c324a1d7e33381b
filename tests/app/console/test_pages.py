"""What holds on every page: the whole path, the keyboard, keys, users' text and accessibility."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from jointfit import load
from tests.support.api import QUICK, make_key, until_noticed
from tests.support.commands import CUSTOMERS, NEW_CUSTOMERS, saved, table, unique
from tests.support.console import (
    PHONE,
    button,
    card,
    choose_rows,
    downloaded,
    field,
    fits_the_screen,
    numbers,
    open_everything,
    open_window,
    serious_violations,
    shown_prediction,
    upload,
    visit,
    watched_tab,
)

KEY_TOWARDS = """control => control !== document.activeElement && (
    control.compareDocumentPosition(document.activeElement) & Node.DOCUMENT_POSITION_FOLLOWING
        ? "Shift+Tab" : "Tab")"""


def test_from_upload_to_prediction(page, site, client, data):
    hosts = set()
    page.on("request", lambda request: hosts.add(re.search(r"http://[^/]+", request.url)[0]))
    name = unique("console")
    upload(page, data)
    expect(card(page, "How the columns were read")).to_contain_text("number")
    field(page, "Model name").fill(name)
    field(page, "Method").select_option("mtfl")
    button(page, "Train").click()

    expect(page.locator("h1")).to_have_text(f"{name}@1")
    report = client.report(name)
    tiles = numbers(page.locator(".tile strong"))[:3]
    scores = [side.overall["rmse"] for side in (report.model, report.independent, report.pooled)]
    assert tiles == pytest.approx(scores, rel=1e-3)
    for title in "Each task's gain", "Search", "Shared features":
        expect(card(page, title).get_by_role("img")).to_be_visible()
    assert page.locator(".curve circle").count() == sum(not at.dropped for at in report.search)

    row = {"a": 1.5, "b": -2, "c": 0.25}
    field(page, "Task").select_option("east")
    for column, value in row.items():
        field(page, column).fill(str(value))
    button(page, "Predict").click()
    expected = client.predict(name, [row], "east").predictions
    assert [shown_prediction(page)] == pytest.approx(expected, rel=1e-3)

    choose_rows(page, data)
    button(page, "Predict for the file").click()
    found = pd.read_csv(downloaded(page, "Download as CSV")).prediction
    np.testing.assert_allclose(found, client.predict(name, data).predictions)
    assert load(downloaded(page, "Export")).predict([row], "east") == pytest.approx(expected)
    assert hosts == {site.url}
    assert all(re.search("/v1/models/[0-9a-f]{32}/", api.output()) for api in site.apis)


def test_by_keyboard_on_a_phone_with_a_key(browser, start_service, data):
    def reach(control):
        expect(control).to_be_attached()
        for _ in range(30):
            if not (key := control.evaluate(KEY_TOWARDS)):
                return page.keyboard
            page.keyboard.press(key)
        raise AssertionError(f"Tab never reaches {control}")

    with (
        start_service() as locked,
        open_window(browser, locked) as window,
        watched_tab(window) as page,
    ):
        key, lesser = (
            make_key(locked.db, predict_only=only)["Authorization"].split()[1]
            for only in (False, True)
        )
        until_noticed()
        page.set_viewport_size(PHONE)
        page.goto(locked.url)
        for reason, typed in [
            ("needs a key", "jf_mistyped"),
            ("not accepted", lesser),
            ("may only predict", key),
        ]:
            expect(page.get_by_role("dialog")).to_contain_text(reason)
            reach(field(page, "Key")).type(typed + "\n")

        reach(page.get_by_role("link", name="Upload data")).press("Enter")
        with page.expect_file_chooser() as chooser:
            reach(page.locator("input[type=file]")).press("Space")
        chooser.value.set_files(data)
        expect(field(page, "Role of y")).to_be_visible()
        assert fits_the_screen(page)
        reach(button(page, "Upload and read")).press("Enter")
        reach(field(page, "Method")).type("independent")
        reach(button(page, "Train")).press("Enter")
        with page.expect_download():
            reach(button(page, "Export")).press("Enter")
        reach(button(page, "Try a prediction")).press("Enter")
        page.keyboard.type("1\n")
        assert shown_prediction(page) == pytest.approx(2, abs=0.5)

        for name in "Models", "Data sets", "Jobs":
            reach(page.get_by_role("link", name=name, exact=True)).press("Enter")
            expect(page.locator("h1")).to_have_text(name)
            expect(page.locator("tbody tr")).to_have_count(1)
            assert fits_the_screen(page)


def test_markup_stays_text(page, client, tmp_path):
    tasks = ["<img src=x onerror=alert(1)>", "<b>bold</b>&amp;", "a/b?c#d%2F", "W" * 120]
    column, label, name = "<i>a</i>", "<u>yes</u>", unique("<s>m")
    frame = table(tasks).rename(columns={"a": column})
    dataset = client.upload(frame.assign(y=np.where(frame.y > 0, label, "no")), name="<em>d</em>")
    model = client.train(dataset, name=name, report=True, **QUICK)
    page.set_viewport_size(PHONE)
    for path, texts in [
        ("datasets", ["<em>d</em>"]),
        (f"datasets/{dataset.id}", ["<em>d</em>", column, *tasks]),
        ("models", [name]),
        (f"models/{model.id}", [name, column, label, *tasks]),
    ]:
        visit(page, path)
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main :is(img, b, i, u, s, em)").count() == 0
        assert fits_the_screen(page)
    field(page, column).fill("3")
    for task in tasks:
        field(page, "Task").select_option(task)
        button(page, "Predict").click()
        expect(page.locator(".answer .tile").first).to_have_text(f"Prediction{label}for {task}")
        assert fits_the_screen(page)
    field(page, "Files").set_input_files(saved(frame, tmp_path / "<u>.csv"))
    expect(page.locator(".roles")).to_contain_text(tasks[0])
    expect(field(page, f"Role of {column}")).to_be_attached()
    assert page.locator("main :is(img, b, i, u, s, em)").count() == 0
    assert fits_the_screen(page)


def test_a_thousand_tasks_make_a_small_page(page, client):
    dataset = client.upload(table([f"site {number}" for number in range(1000)], n=4))
    model = client.train(dataset, report=True, **QUICK)
    for path, title in (
        (f"datasets/{dataset.id}", "Tasks"),
        (f"models/{model.id}", "Each task's gain"),
    ):
        visit(page, path)
        tasks = card(page, title)
        expect(tasks).to_contain_text("of 1,000")
        assert page.locator("*").count() < 2500
        button(tasks, "Task").click()
        button(tasks, "Next").click()
        expect(tasks.locator("td").first).to_have_text(re.compile(r"site (8|10)$"))
        tasks.get_by_role("searchbox").fill("site 987")
        expect(tasks.locator("td:first-child")).to_have_text(["site 987"])
    field(page, "Task").fill("site 987")
    button(page, "Predict").click()
    expect(page.locator(".answer")).to_contain_text("for site 987")


def test_axe_finds_nothing_serious(page, churn, forecast):
    def scan():
        expect(page.locator("main :disabled")).to_have_count(0)
        open_everything(page)
        assert serious_violations(page) == []

    for path in (
        *("models", "datasets", "jobs", "models/gone"),
        *(f"jobs/{churn.job_id}", f"datasets/{churn.dataset_id}", f"models/{forecast.id}"),
    ):
        visit(page, path)
        scan()
    visit(page, "upload")
    field(page, "Files").set_input_files(CUSTOMERS)
    scan()

    visit(page, f"models/{churn.id}")
    choose_rows(page, NEW_CUSTOMERS)
    field(page, "Files").set_input_files(CUSTOMERS)
    for name in "Predict", "Predict for the file", "Evaluate":
        button(page, name).click()
        expect(button(page, name)).to_be_enabled()
    expect(page.get_by_role("alert")).to_have_count(0)
    scan()
    # This page has nearly every colour.
    page.emulate_media(color_scheme="dark")
    assert serious_violations(page, runOnly="color-contrast") == []
    page.set_viewport_size(PHONE)
    assert fits_the_screen(page)
    button(page, "API key").click()
    scan()
