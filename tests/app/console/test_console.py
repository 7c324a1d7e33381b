"""The console in Chromium, against a real service."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from jointfit import Client, load
from tests.support import deployment
from tests.support.api import make_key
from tests.support.commands import ENDLESS, ROOT, saved, table, unique

PHONE = {"width": 360, "height": 740}
QUICK = {"method": "mtfl", "params": {"gamma": 0.1}}


@pytest.fixture(scope="module")
def client(embedded):
    with Client(embedded.url) as connected:
        yield connected


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def field(scope, name):
    return scope.get_by_label(name, exact=True)


def upload(page, url, *files):
    page.goto(f"{url}/#/upload")
    page.locator("input[type=file]").set_input_files(files)
    button(page, "Upload and read").click()


def shown_prediction(page):
    return float(page.locator(".answer strong").inner_text())


def fits_the_screen(page):
    for details in page.locator("details").all():
        details.evaluate("element => element.open = true")
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_from_upload_to_prediction(page, embedded, client, tmp_path):
    hosts = set()
    page.on("request", lambda request: hosts.add(re.search(r"http://[^/]+", request.url)[0]))
    file, name = saved(table(), tmp_path / "data.csv"), unique("console")
    upload(page, embedded.url, file)
    expect(card(page, "How the columns were read")).to_contain_text("number")
    field(page, "Model name").fill(name)
    field(page, "Method").select_option("mtfl")
    button(page, "Train").click()

    expect(page.locator("h1")).to_have_text(f"{name}@1")
    report = client.report(name)
    tiles = [float(text) for text in page.locator(".tile strong").all_inner_texts()]
    scores = [side.overall["rmse"] for side in (report.model, report.independent, report.pooled)]
    assert tiles == pytest.approx(scores, rel=1e-3)
    for title in "Each task's gain", "Search", "Shared features":
        expect(card(page, title).get_by_role("img")).to_be_visible()
    assert page.locator(".curve circle").count() == len(report.search)

    row = {"a": 1.5, "b": -2, "c": 0.25}
    field(page, "Task").select_option("east")
    for column, value in row.items():
        field(page, column).fill(str(value))
    button(page, "Predict").click()
    expected = client.predict(name, [row], "east").predictions
    assert [shown_prediction(page)] == pytest.approx(expected, rel=1e-3)

    page.get_by_text("Predict for a file").click()
    field(page, "Files of rows").set_input_files(file)
    button(page, "Predict for the file").click()
    with page.expect_download() as download:
        button(page, "Download as CSV").click()
    found = pd.read_csv(download.value.path()).prediction
    np.testing.assert_allclose(found, client.predict(name, file).predictions)
    with page.expect_download() as download:
        button(page, "Export").click()
    assert load(download.value.path()).predict([row], "east") == pytest.approx(expected)

    button(page, "Point it at this version").click()
    expect(page.locator(".title .badge")).to_have_text("production")
    assert hosts == {embedded.url}


def test_a_refusal_leads_to_the_option_that_settles_it(page, embedded, tmp_path):
    files = [tmp_path / "ann.svm", tmp_path / "bob.svm"]
    for file, last in zip(files, [7, 9], strict=True):
        file.write_text(f"1 1:2 {last}:1\n-1 2:1 3:4\n" * 5)
    upload(page, embedded.url, *files)
    expect(page.get_by_role("alert")).to_contain_text("feature_space")
    expect(field(page, "Feature space")).to_be_focused()
    field(page, "Feature space").select_option("shared")
    button(page, "Upload and read").click()
    field(page, "Method").select_option("pooled")
    button(page, "Train").click()
    for row, label in ("1:2 7:1", "1"), ("2:1 3:4", "-1"):
        field(page, "Row").fill(row)
        button(page, "Predict").click()
        expect(page.locator(".answer strong")).to_have_text(label)


def test_by_keyboard_on_a_phone_with_a_key(page, tmp_path):
    def reach(control):
        expect(control).to_be_attached()
        assert fits_the_screen(page)
        for _ in range(80):
            if control.evaluate("element => element === document.activeElement"):
                return page.keyboard
            page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {control}")

    with deployment.embedded(tmp_path, worker_concurrency=1) as locked:
        key = make_key(locked.db)["Authorization"].split()[1]
        locked.apis[0].wait_for(lambda: locked.http.get("/v1/models").status_code == 401)
        page.set_viewport_size(PHONE)
        page.goto(locked.url)
        for reason, typed in ("needs a key", "jf_mistyped"), ("not accepted", key):
            expect(page.get_by_role("dialog")).to_contain_text(reason)
            reach(field(page, "Key")).type(typed + "\n")

        reach(page.get_by_role("link", name="Upload data")).press("Enter")
        with page.expect_file_chooser() as chooser:
            reach(page.locator("input[type=file]")).press("Space")
        chooser.value.set_files(saved(table(), tmp_path / "data.csv"))
        reach(button(page, "Upload and read")).press("Enter")
        reach(field(page, "Method")).type("mtfl")
        reach(button(page, "Train")).press("Enter")
        reach(field(page, "a")).type("1\n")
        assert shown_prediction(page) == pytest.approx(2, abs=0.5)
        with page.expect_download():
            reach(button(page, "Export")).press("Enter")

        for name in "Models", "Data sets", "Jobs":
            reach(page.get_by_role("link", name=name, exact=True)).press("Enter")
            expect(page.locator("h1")).to_have_text(name)
            expect(page.locator("tbody tr")).to_have_count(1)
            assert fits_the_screen(page)


def test_markup_stays_text(page, embedded, client):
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
        page.goto(f"{embedded.url}/#/{path}")
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main :is(img, b, i, u, s, em)").count() == 0
        assert fits_the_screen(page)
    field(page, column).fill("3")
    for task in tasks:
        field(page, "Task").select_option(task)
        button(page, "Predict").click()
        expect(page.locator(".answer .tile")).to_have_text(f"Prediction{label}for {task}")
        assert fits_the_screen(page)


def test_ten_thousand_tasks_make_a_small_page(page, embedded, client):
    dataset = client.upload(table([f"site {number}" for number in range(10_000)], n=4))
    model = client.train(dataset, report=True, **QUICK)
    for path, title in (
        (f"datasets/{dataset.id}", "Tasks"),
        (f"models/{model.id}", "Each task's gain"),
    ):
        page.goto(f"{embedded.url}/#/{path}")
        tasks = card(page, title)
        expect(tasks).to_contain_text("of 10,000")
        assert page.locator("*").count() < 2000
        button(tasks, "Task").click()
        button(tasks, "Next").click()
        expect(tasks.locator("td").first).to_have_text(re.compile(r"site (8|10)$"))
        tasks.get_by_role("searchbox").fill("site 9876")
        expect(tasks.locator("td:first-child")).to_have_text(["site 9876"])
    field(page, "Task").fill("site 9876")
    button(page, "Predict").click()
    expect(page.locator(".answer")).to_contain_text("for site 9876")


def test_h_is_drawn_against_the_classes(page, embedded, client):
    dataset = client.upload(ROOT / "examples" / "tickets", feature_space="per_task")
    params = {"n_components": 4, "ridge": 1, "view_agreement": 0.1, "task_coupling": 1}
    model = client.train(dataset, method="mtnmf", params=params, report=True)
    page.goto(f"{embedded.url}/#/models/{model.id}")
    rows = card(page, "Shared features against the classes").locator("tbody tr")
    expect(rows.locator("th")).to_have_text(model.classes)
    drawn = [[float(text) for text in row.locator("td").all_inner_texts()] for row in rows.all()]
    H = [feature.classes for feature in client.report(model).shared_features]
    np.testing.assert_allclose(np.transpose(drawn), H, rtol=0.05, atol=0.005)
    field(page, "text").fill("refund the invoice payment to my card")
    button(page, "Predict").click()
    expect(page.locator(".answer strong")).to_have_text("billing")


def test_cancelling_and_deleting(page, embedded, client):
    dataset = client.upload(table())
    job = client.submit(dataset, **ENDLESS)
    try:
        page.goto(f"{embedded.url}/#/jobs/{job.id}")
        button(page, "Cancel job").click()
        expect(page.get_by_role("status")).to_have_text("cancelled")
    finally:
        if not client.job(job).ended:
            client.cancel(job)
    page.get_by_role("link", name=dataset.id).click()
    page.once("dialog", lambda question: question.accept())
    button(page, "Delete").click()
    expect(page.locator("h1")).to_have_text("Data sets")
    page.goto(f"{embedded.url}/#/datasets/{dataset.id}")
    expect(page.get_by_role("alert")).to_contain_text(dataset.id)
