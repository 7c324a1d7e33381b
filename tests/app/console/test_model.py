"""A model's page: its report, its predictions, newer rows and its aliases."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.api import QUICK
from tests.support.commands import NEW_CUSTOMERS, ROOT, saved, table, unique
from tests.support.console import (
    PHONE,
    bars,
    button,
    card,
    choose_rows,
    downloaded,
    field,
    hold_one_request,
    link,
    lose_one_reply,
    numbers,
    shown_prediction,
    visit,
)

DEFAULT_TASK = "Rows that name no task belong to the task above"


def predicted(page):
    button(page, "Predict for the file").click()
    return pd.read_csv(downloaded(page, "Download as CSV"), dtype={"member_id": str})


def dots(scope, kind):
    """The places of a chart's dots, in pixels."""
    outline = scope.locator(f".dots.{kind}").get_attribute("d")
    return np.array(re.findall(r"M(\S+) (\S+?)h0", outline), dtype=float)


def assert_drawn(places, x, y):
    """Each axis is a straight scale of its values, and up is more."""
    assert np.corrcoef(places[:, 0], x)[0, 1] == pytest.approx(1)
    assert np.corrcoef(places[:, 1], y)[0, 1] == pytest.approx(-1)


def test_a_blend_beside_the_boosted_baseline(page, client, churn):
    report = client.report(churn)
    visit(page, f"models/{churn.id}")
    assert list(bars(card(page, "Members of the blend")).items()) == [
        ("bayes", "75%"),
        ("pooled", "25%"),
    ]
    expect(card(page, "Members of the blend")).to_contain_text("A hierarchical model")
    trees = page.locator(".tile", has_text="Plain boosted trees")
    expected = [report.boosted.overall["log_loss"]]
    assert numbers(trees.locator("strong")) == pytest.approx(expected, rel=1e-3)
    gains = card(page, "Each task's gain")
    field(gains, "Baseline").select_option("over boosted trees")
    best = max(report.versus_boosted.tasks, key=lambda task: task.gain)
    expect(gains.locator("td").first).to_have_text(best.name)


def test_the_task_above_is_only_for_rows_that_name_none(page, client, churn, tmp_path):
    rows = pd.read_csv(NEW_CUSTOMERS)
    visit(page, f"models/{churn.id}")
    choose_rows(page, NEW_CUSTOMERS)
    field(page, DEFAULT_TASK).check()
    expected = [yes for _, yes in client.predict(churn, NEW_CUSTOMERS).probabilities]
    np.testing.assert_allclose(predicted(page).probability_yes, expected)

    field(page, "Task").select_option("bath")
    choose_rows(page, saved(rows.assign(task=["", *rows.task[1:]]), tmp_path / "blank.csv"))
    assert list(predicted(page).task) == ["bath", *rows.task[1:]]


def test_no_answer_outlives_its_question(page, churn, tmp_path):
    visit(page, f"models/{churn.id}")
    choose_rows(page, NEW_CUSTOMERS)
    assert len(predicted(page)) == 4
    choose_rows(page, saved(pd.read_csv(NEW_CUSTOMERS)[:2], tmp_path / "other.csv"))
    expect(button(page, "Download as CSV")).to_have_count(0)
    assert len(predicted(page)) == 2
    field(page, "Task").select_option("bath")
    expect(button(page, "Download as CSV")).to_have_count(0)

    months = page.get_by_role("combobox", name="months")
    button(page, "Predict").click()
    expect(page.locator(".answer")).to_contain_text("“yes” from a probability of 30% up")
    months.fill("3")
    expect(page.locator(".answer")).to_have_count(0)

    # Nor one that arrives after the edit.
    release = hold_one_request(page, "**/predict*")
    button(page, "Predict").click()
    months.fill("40")
    release()
    expect(button(page, "Predict")).to_be_enabled()
    expect(page.locator(".answer")).to_have_count(0)


def test_a_phone_shows_gains_verdicts_and_probabilities_whole(page, churn):
    page.set_viewport_size(PHONE)
    visit(page, f"models/{churn.id}")
    choose_rows(page, NEW_CUSTOMERS)
    button(page, "Predict for the file").click()
    expect(button(page, "Download as CSV")).to_be_visible()
    button(page, "Predict").click()
    expect(page.locator(".answer")).to_be_in_viewport()
    gain = card(page, "Each task's gain").locator("tbody tr").first
    for part in (
        gain.get_by_text("±"),
        gain.locator(".badge"),
        page.locator(".answer .meter").first,
        page.locator("td .meter").first,
    ):
        part.evaluate("e => scrollBy(0, e.getBoundingClientRect().top - 300)")
        expect(part).to_be_in_viewport(ratio=1)


def test_aliases_say_where_they_point_and_can_be_removed(page, client):
    dataset, name = client.upload(table()), unique("m")
    first, second = (client.train(dataset, name=name, **QUICK) for _ in range(2))
    client.set_alias(name, "live", 1)
    page.on("dialog", lambda question: question.accept())
    visit(page, f"models/{second.id}")
    versions = card(page, "Versions and aliases")
    expect(versions.get_by_role("row", name="live")).to_contain_text(first.ref)
    for bad in "1st", "..", "a/b":
        field(page, "Alias name").fill(bad)
        button(page, "Point it at this version").click()
        expect(page.get_by_role("alert")).to_contain_text(f"“{bad}” cannot be one. It starts with")

    field(page, "Alias name").fill("live")
    button(page, "Point it at this version").click()
    expect(page.locator(".title .badge")).to_have_text("live")
    expect(versions.get_by_role("row", name="live")).to_contain_text(second.ref)
    button(page, "Delete").click()
    expect(page.locator(".title + div")).to_contain_text("in use as live")
    button(page, "Remove live").click()
    expect(page.locator(".title .badge")).to_have_count(0)
    button(page, "Delete").click()
    expect(page.locator("h1")).to_have_text("Models")
    assert [model.id for model in client.models(name=name)] == [first.id]


def test_a_text_model_with_h_against_the_classes(page, client):
    dataset = client.upload(ROOT / "examples" / "tickets", feature_space="per_task")
    params = {"n_components": 12, "ridge": 1, "view_agreement": 0.1, "task_coupling": 1}
    model = client.train(dataset, method="mtnmf", params=params, report=True)
    visit(page, f"models/{model.id}")
    heat = card(page, "Shared features against the classes")
    rows = heat.locator("tbody tr")
    expect(rows.locator("th")).to_have_text(model.classes)
    H = [feature.classes for feature in client.report(model).shared_features]
    drawn = [numbers(row.locator("td")) for row in rows.all()]
    np.testing.assert_allclose(np.transpose(drawn), H, rtol=0.05, atol=0.005)
    for part in heat, card(page, "Shared features"):
        expect(part).to_contain_text("the 10 most important of 12")

    button(page, "Try a prediction").click()
    expect(field(page, "text")).to_be_in_viewport()
    page.keyboard.type("refund the invoice payment to my card")
    button(page, "Predict").click()
    expect(page.locator(".answer strong").first).to_have_text("billing")

    # Each task has a column of this name.
    field(page, "Files").set_input_files(ROOT / "examples" / "later-tickets.csv")
    button(page, "Evaluate").click()
    assert bars(card(page, "Evaluate or update")).keys() == {f"{t}: text" for t in model.tasks}
    expect(card(page, "What matters most")).to_have_count(0)


def test_clusters_are_listed(page, client):
    frame = table(list("pqrs"))
    frame.loc[frame.task > "q", "y"] *= -1
    params = {"n_clusters": 2, "lambda_cluster": 1}
    model = client.train(client.upload(frame), method="clustered", params=params, report=True)
    visit(page, f"models/{model.id}")
    cells = card(page, "What the method found").locator("td")
    expect(cells).to_have_text(["1", "2", "p, q", "2", "2", "r, s"])
    expect(card(page, "Each task's gain").get_by_role("img")).to_contain_text(
        re.compile("[p-s]{4}")
    )


def test_importance_and_calibration(page, client, churn):
    report = client.report(churn)
    visit(page, f"models/{churn.id}")
    shares = [(own.column, own.share * 100) for own in report.importance]
    drawn = bars(card(page, "What matters most"))
    assert [(name, pytest.approx(float(drawn[name][:-1]), abs=0.5)) for name in drawn] == shares
    calibration = card(page, "Calibration")
    bins = [(own.predicted, own.observed) for own in report.reliability]
    assert_drawn(dots(calibration, "accent"), *zip(*bins, strict=True))
    covered = [100 * own.coverage for own in report.coverage]
    assert numbers(calibration.locator("td:nth-child(2)")) == pytest.approx(covered, abs=0.06)


def test_held_out_predictions_against_the_truth_and_over_time(page, client, forecast):
    sample = pd.DataFrame(client.report(forecast).held_out.model_dump())
    visit(page, f"models/{forecast.id}")
    truth = card(page, "Predictions against the truth")
    assert_drawn(dots(truth, "faint"), sample.predicted, sample.actual)
    field(truth, "Task to pick out").select_option("shop c")
    own, series = sample[sample.task == "shop c"].sort_values("time"), truth.locator("figure").last
    expect(series).to_contain_text(re.compile("shop c over time.* 2024"))
    assert_drawn(dots(series, "ink"), own.time, own.actual)
    assert_drawn(dots(series, "accent"), own.time, own.predicted)


def test_a_prediction_with_its_interval_and_contributions(page, client, forecast):
    row = {"week": "2024-12-09", "cost": 7, "rain": 5}
    visit(page, f"models/{forecast.id}")
    field(page, "Task").select_option("shop b")
    field(page, "Interval").select_option("80%")
    for column, value in row.items():
        field(page, column).fill(str(value))
    button(page, "Predict").click()
    expected = client.predict(forecast, [row], "shop b", interval=0.8)
    assert [shown_prediction(page)] == pytest.approx(expected.predictions, rel=1e-3)
    interval = page.locator(".tile", has_text="80% interval").locator("strong").inner_text()
    ends = [float(end) for end in interval.split(" to ")]
    assert ends == pytest.approx([*expected.lower, *expected.upper], rel=1e-3)

    why = {name: float(label) for name, label in bars(page.locator(".answer")).items()}
    base = re.search(r"base of (\S+)\.", page.locator(".answer figure p").inner_text())[1]
    assert float(base) + sum(why.values()) == pytest.approx(shown_prediction(page), rel=2e-3)
    assert why["cost"] == pytest.approx(-16, abs=3)


def test_an_id_column_is_kept_in_the_download(page, churn, tmp_path):
    rows = pd.read_csv(NEW_CUSTOMERS).assign(member_id=["007", "x1", "x2", "x3"])
    visit(page, f"models/{churn.id}")
    choose_rows(page, saved(rows, tmp_path / "ids.csv"))
    keep = page.get_by_role("group", name="Keep beside the answers")
    expect(field(keep, "member_id")).to_be_checked()
    field(keep, "plan").check()
    answers = predicted(page)
    assert answers[["member_id", "plan"]].equals(rows[["member_id", "plan"]])
    assert "months" not in answers
    expect(page.get_by_role("cell", name="007")).to_be_visible()


def test_warnings_and_the_importance_of_each_tasks_own_columns(page, client):
    frame = table(n=40)
    dataset = client.upload(frame.assign(leak=frame.y), feature_space="per_task")
    model = client.train(dataset, method="independent", params={"ridge": 1}, report=True)
    visit(page, f"models/{model.id}")
    expect(page.locator("main > .notice", has_text="leak").first).to_be_visible()
    first = list(bars(card(page, "What matters most")))[:3]
    assert set(first) == {f"{task}: leak" for task in model.tasks}


def test_evaluating_updating_and_comparing_on_newer_rows(page, client, forecast, sales, tmp_path):
    later = sales[4 * 48 :].assign(rain=lambda rows: rows.rain + 4)
    file = saved(later, tmp_path / f"{unique('later')}.csv")
    dataset = client.upload(file, task_column="at", label_columns=["sold"], name="by the client")
    visit(page, f"models/{forecast.id}")
    button(page, "Evaluate or update").click()
    form = card(page, "Evaluate or update")
    field(form, "Files").set_input_files(file)
    button(page, "Evaluate").click()
    scores = client.evaluate(forecast, dataset).overall.values()
    assert numbers(form.locator(".tile strong")) == pytest.approx(list(scores), rel=1e-3)
    drift = bars(form)
    assert ("drifted" in drift["rain"], "drifted" in drift["cost"]) == (True, False)
    assert file.name not in [stored.name for stored in client.datasets()]

    refused = saved(later.assign(sold=["many", "few"] * 24), tmp_path / f"{unique('words')}.csv")
    field(form, "Files").set_input_files(refused)
    button(page, "Update the model").click()
    expect(form.get_by_role("alert")).to_contain_text("'many'")
    assert refused.name not in [stored.name for stored in client.datasets()]

    field(form, "Files").set_input_files(file)
    lose_one_reply(page, "**/update")
    button(page, "Update the model").click()
    expect(form.get_by_role("alert")).to_have_text("The service cannot be reached.")
    button(page, "Update the model").click()
    expect(page.locator("h1")).to_have_text(f"{forecast.name}@2")
    assert len([job for job in client.jobs() if job.name == forecast.name]) == 2
    assert numbers(card(page, "What the update added").locator("strong"))[:2] == [48, 0]
    expect(card(page, "Did sharing help?")).to_contain_text("from the last full training")
    expect(page.get_by_text("The update added 48 rows")).to_have_count(1)

    button(page, f"Compare with {forecast.ref}").click()
    expect(field(form, "Compare with")).to_be_in_viewport()
    field(form, "Files").set_input_files(file)
    button(page, "Evaluate").click()
    versus = client.evaluate(f"{forecast.name}@2", dataset, versus=forecast).versus
    heading = form.get_by_role("heading", name=f"Against {forecast.ref}")
    expect(heading.locator(f".badge.{versus.verdict}")).to_be_visible()
    gain = float(re.search(r"(\S+) ±", heading.inner_text())[1])
    assert gain == pytest.approx(versus.gain, abs=versus.standard_error / 10)
    link(page, forecast.ref).click()
    expect(page.locator(".tile", has_text="The last period")).to_be_visible()


def test_exposure_a_new_task_and_an_update_without_a_report(page, client, tmp_path):
    frame = table().assign(years=2.0, y=lambda rows: np.round(6 * np.exp(rows.a / 2)))
    dataset = client.upload(frame, exposure_column="years", problem="regression")
    model = client.train(dataset, method="pooled", params={"loss": "poisson", "ridge": 1})
    visit(page, f"models/{model.id}")
    field(page, "years").fill("10")
    field(page, "a").fill("0")
    button(page, "Predict").click()
    assert shown_prediction(page) == pytest.approx(30, rel=0.15)
    assert bars(page.locator(".answer"))["years"].startswith("×")

    choose_rows(page, saved(frame[:2].assign(task="west"), tmp_path / "west.csv"))
    button(page, "Predict for the file").click()
    expect(page.get_by_role("alert")).to_contain_text("west")
    card(page, "Try a prediction").get_by_label("Answer for new tasks").check()
    assert list(predicted(page).task) == ["west", "west"]

    # Without a report of its own, an update's scores are not those of the new version.
    field(page, "Files").set_input_files(saved(frame.assign(b=frame.b + 1), tmp_path / "more.csv"))
    button(page, "Update the model").click()
    expect(card(page, "What the update added")).to_contain_text("The version before")
    expect(card(page, "Did sharing help?")).to_have_count(0)
