"""From files to a job."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.commands import ENDLESS, saved, table, unique
from tests.support.console import (
    PHONE,
    button,
    card,
    field,
    hold_one_request,
    link,
    lose_one_reply,
    open_everything,
    upload,
    visit,
)


def datasets_named(client, name):
    return [dataset for dataset in client.datasets() if dataset.name == name]


def test_roles_are_picked_from_a_preview_and_reading_again_replaces(page, client, tmp_path):
    frame = table().rename(columns={"task": "school", "y": "score"}).round(2)
    frame.insert(0, "half", np.tile([1, 2], 30))
    file = saved(frame, tmp_path / f"{unique('schools')}.csv")
    visit(page, "upload")
    field(page, "Files").set_input_files(file)
    expect(field(page, "Role of school")).to_have_value("task_column")
    expect(field(page, "Role of score")).to_have_value("label_columns")
    expect(page.get_by_role("row", name="score")).to_contain_text(str(frame.score[4]))
    expect(page.locator(".roles")).to_contain_text("“school” (a guess: check it): 3 tasks")

    field(page, "Role of school").select_option("Feature")
    expect(page.locator(".roles")).to_contain_text("Which column names the task")
    field(page, "Role of half").select_option("Task")
    button(page, "Upload and read").click()
    expect(card(page, "Tasks").locator("td:first-child")).to_have_text(["1", "2"])

    link(page, "Read with other options").click()
    field(page, "Role of school").select_option("Task")
    expect(field(page, "Role of half")).to_have_value("")
    field(page, "Role of c").select_option("Leave out")
    button(page, "Upload and read").click()
    expect(card(page, "Tasks").locator("td:first-child")).to_have_text(["north", "south", "east"])
    (dataset,) = datasets_named(client, file.name)
    kinds = {column["name"]: column["kind"] for column in client.dataset(dataset.id).columns}
    assert (kinds["score"], kinds["c"], kinds["half"]) == ("label", "ignored", "number")

    # Once something was trained on it, it stays.
    client.train(dataset, method="pooled", params={"ridge": 1})
    link(page, "Read with other options").click()
    expect(page.get_by_label("Replace the data set")).not_to_be_checked()


def test_a_large_file_is_previewed_by_its_start(page, tmp_path):
    file = tmp_path / "large.csv"
    file.write_text("site,note,y\n" + "".join(f"s{n % 3},{'x' * 999},{n}\n" for n in range(20_000)))
    visit(page, "upload")
    with page.expect_response("**/preview") as looked:
        field(page, "Files").set_input_files(file)
    expect(field(page, "Role of site")).to_have_value("task_column")
    expect(page.locator(".roles")).to_contain_text("only their start")
    assert 16_000 < looked.value.json()["n_rows"] < 17_000


def test_a_refusal_leads_to_the_option_that_settles_it(page, tmp_path):
    files = [tmp_path / "ann.svm", tmp_path / "bob.svm"]
    for file, last in zip(files, [7, 9], strict=True):
        file.write_text(f"1 1:2 {last}:1\n-1 2:1 3:4\n" * 5)
    upload(page, *files)
    expect(page.get_by_role("alert")).to_contain_text("“Feature space”")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(field(page, "Feature space")).to_be_focused()
    field(page, "Feature space").select_option("shared")
    button(page, "Upload and read").click()
    field(page, "Method").select_option("pooled")
    button(page, "Train").click()

    button(page, "Try a prediction").click()
    expect(field(page, "Row")).to_be_focused()
    expect(field(page, "Row")).to_be_in_viewport()
    for row, label in ("1:2 7:1", "1"), ("2:1 3:4", "-1"):
        field(page, "Row").fill(row)
        button(page, "Predict").click()
        expect(page.locator(".answer strong").first).to_have_text(label)
    field(page, "Row").fill("1:2,5 7:1")
    button(page, "Predict").click()
    expect(page.get_by_role("alert")).to_contain_text("Type 2.5")


def test_progress_and_errors_are_in_view_even_after_leaving(page, tmp_path):
    frame = table().astype({"a": object})
    frame.loc[7, "a"] = "abc"
    page.set_viewport_size(PHONE)
    upload(page, saved(frame, tmp_path / "typo.csv"))
    expect(page.get_by_role("alert")).to_contain_text(re.compile("line 9.*abc.*role.*“Leave out”"))
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(page.locator("[aria-invalid]")).to_have_count(0)

    release = hold_one_request(page, "**/v1/datasets")
    open_everything(page)
    field(page, "Name").press("Enter")
    expect(page.get_by_role("progressbar")).to_be_in_viewport(ratio=1)
    link(page, "Jobs").click()
    expect(page.locator("h1")).to_have_text("Jobs")
    release()
    expect(page.get_by_role("alert")).to_contain_text("abc")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    link(page, "Go back").click()
    field(page, "Role of a").select_option("Leave out")
    button(page, "Upload and read").click()
    expect(page.locator("h1")).to_have_text("typo.csv")


def test_a_decimal_comma_is_no_search_and_a_lost_reply_no_second_job(page, client):
    dataset = client.upload(table())
    visit(page, f"datasets/{dataset.id}")
    field(page, "Method").select_option("mtfl")
    open_everything(page)
    gamma = field(page, "Gamma")
    for typed, said in (
        ("2,5", "Type 2.5"),
        ("0,1; 0,5", "Type 0.1"),
        ("-1", "greater than 0"),
        ("1,000.5", "thousands"),
    ):
        gamma.fill(typed)
        button(page, "Train").click()
        expect(page.get_by_role("alert")).to_contain_text(said)
        expect(page.locator("[aria-invalid]")).to_have_attribute("name", "gamma")
    gamma.fill(".5, 2")
    expect(page.get_by_text("2 values to search: 0.5, 2")).to_be_visible()

    lose_one_reply(page, "**/v1/jobs")
    button(page, "Train").click()
    expect(page.get_by_role("alert")).to_have_text("The service cannot be reached.")
    button(page, "Train").click()
    expect(card(page, "Search")).to_be_visible()
    (job,) = [job for job in client.jobs() if job.dataset_id == dataset.id]
    searched = [point for point in client.report(job.model_id).search if point.method == "mtfl"]
    assert sorted(point.params["gamma"] for point in searched) == [0.5, 2]


@pytest.mark.parametrize(
    ("method", "param", "lines"),
    [
        ("graph", "edges", ["north, south, 2", "east, south"]),
        ("blend", "members", [f'{{"method": "{m}", "weight": 1}}' for m in ("pooled", "bayes")]),
    ],
)
def test_lists_are_typed_a_line_an_item(page, client, method, param, lines):
    visit(page, f"datasets/{client.upload(table()).id}")
    field(page, "Method").select_option(method)
    field(page, "Model name").fill(name := unique(method))
    open_everything(page)
    field(page, "Report").select_option("false")
    field(page, param.title()).fill("\n".join(lines))
    button(page, "Train").click()
    expect(card(page, "No report")).to_be_visible()
    assert len(client.model(name).params[param]) == 2


def test_the_jobs_list_follows_a_job_to_its_end(page, client):
    dataset = client.upload(table(), name=unique("rows"))
    client.train(dataset, method="pooled", params={"ridge": 1})
    job = client.submit(dataset, name=unique("slow"), **ENDLESS)
    try:
        visit(page, "jobs")
        rows = page.locator("tbody tr")
        for typed, found in (dataset.name, 2), (job.id, 1), (job.name, 1):
            page.get_by_role("searchbox").fill(typed)
            expect(rows).to_have_count(found)
        expect(rows).to_contain_text("running")
        rows.get_by_role("link").focus()
        with page.expect_popup() as opened:
            page.evaluate("open(document.activeElement.href)")
        other = opened.value
        expect(card(other, "Progress")).to_contain_text("goes on")
        button(other, "Cancel job").click()
        expect(other.get_by_role("status")).to_have_text("cancelled")
        expect(card(other, "Progress")).not_to_contain_text("goes on")
        expect(rows).to_contain_text("cancelled")
        expect(rows.get_by_role("link")).to_be_focused()
    finally:
        if not client.job(job).ended:
            client.cancel(job)


def test_deleted_records_are_said_to_be_so(page, client):
    dataset = client.upload(table())
    model = client.train(dataset, method="pooled", params={"ridge": 1})
    client.delete_model(model)
    visit(page, f"jobs/{model.job_id}")
    link(page, "Unnamed, 3 tasks and 60 rows").click()
    page.once("dialog", lambda question: question.accept())
    button(page, "Delete").click()
    expect(page.locator("h1")).to_have_text("Data sets")
    visit(page, f"jobs/{model.job_id}")
    expect(page.get_by_text("Deleted", exact=True)).to_have_count(2)
    visit(page, f"datasets/{dataset.id}")
    expect(page.locator("h1")).to_have_text("Not found")
    expect(button(page, "Try again")).to_have_count(0)
    link(page, "Go to Data sets").click()
    expect(page.locator("h1")).to_have_text("Data sets")
