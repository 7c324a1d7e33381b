"""What users do by accident or out of order loses no data, and shows nothing false."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.commands import saved, table, unique
from tests.support.console import (
    button,
    card,
    field,
    hold_one_request,
    link,
    open_everything,
    upload,
    visit,
)
from tests.support.servers import wait_until

POOLED = {"method": "pooled", "params": {"ridge": 1}}


@pytest.fixture
def schools(tmp_path):
    """Its task and label have to be guessed, and `größe` is misread in another encoding."""
    frame = table().rename(columns={"task": "school", "y": "score", "b": "größe"}).round(2)
    return saved(frame, tmp_path / f"{unique('schools')}.csv")


def stored(client, file):
    return [dataset for dataset in client.datasets() if dataset.name == file.name]


def test_roles_outlast_a_change_of_encoding_and_may_be_typed_first(page, client, schools):
    visit(page, "upload")
    open_everything(page)
    field(page, "Ignore columns").fill("c")
    field(page, "Files").set_input_files(schools)
    expect(field(page, "Role of c")).to_have_value("ignore_columns")
    field(page, "Role of größe").select_option("Label")
    for encoding, name in ("cp1252", "grÃ¶ÃŸe"), ("utf-8", "größe"):
        field(page, "Encoding").fill(encoding)
        field(page, "Encoding").blur()
        expect(field(page, f"Role of {name}")).to_have_value("label_columns")
    button(page, "Upload and read").click()
    expect(page.locator("h1")).to_have_text(schools.name)
    kinds = {c["name"]: c["kind"] for c in client.dataset(stored(client, schools)[0]).columns}
    assert (kinds["größe"], kinds["score"], kinds["c"]) == ("label", "number", "ignored")


def test_a_second_click_makes_nothing_more(page, client, data):
    def click_twice(name, next_page):
        """The second click comes once the first is answered, while the next page loads."""
        release = hold_one_request(page, next_page)
        button(page, name).scroll_into_view_if_needed()
        box, before = button(page, name).bounding_box(), page.url
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        expect(page).not_to_have_url(before)
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        page.keyboard.press("Enter")
        release()

    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    visit(page, "upload")
    field(page, "Files").set_input_files(data)
    expect(page.locator(".roles")).to_be_visible()
    click_twice("Upload and read", re.compile(r"/v1/datasets/\w{32}$"))
    field(page, "Method").select_option("pooled")
    click_twice("Train", re.compile(r"/v1/jobs/\w{32}$"))
    expect(button(page, "Try a prediction")).to_be_visible()
    made = [url.rpartition("/")[2] for url in posts]
    assert (made.count("datasets"), made.count("jobs")) == (1, 1)


def test_other_files_never_replace_a_data_set(page, client, schools, data):
    upload(page, schools)
    link(page, "Read with other options").click()
    expect(page.get_by_label("Replace the data set")).to_be_checked()
    field(page, "Files").set_input_files(data)
    page.go_back()
    expect(page.locator("h1")).to_have_text(schools.name)
    page.go_forward()
    button(page, "Upload and read").click()
    expect(page.locator("h1")).to_have_text(data.name)
    assert len(stored(client, schools)) == 1


def test_a_file_that_was_mended_is_looked_at_again(page, tmp_path):
    frame = table().astype({"a": object})
    frame.loc[7, "a"] = "abc"
    upload(page, file := saved(frame, tmp_path / "mended.csv"))
    expect(page.get_by_role("alert")).to_contain_text("abc")
    field(page, "Files").set_input_files(saved(table().assign(more=1.5), file))
    expect(field(page, "Role of more")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_role_table_says_what_will_happen(page, tmp_path):
    frame = table().rename(columns={"task": "school", "y": "score"})
    frame["day"] = np.tile(pd.date_range("2024-01-01", periods=20).strftime("%Y-%m-%d"), 3)
    visit(page, "upload")
    field(page, "Files").set_input_files(saved(frame.assign(empty=None), tmp_path / "roles.csv"))
    for name, shown in ("day", "Time"), ("empty", "Left out"), ("a", "Feature"):
        expect(field(page, f"Role of {name}").locator("option:checked")).to_contain_text(shown)

    field(page, "Role of a").press("ArrowDown")
    expect(field(page, "Role of school")).to_have_value("")
    field(page, "Role of a").press("ArrowDown")
    expect(field(page, "Role of a")).to_have_value("label_columns")
    expect(field(page, "Role of school")).to_have_value("task_column")
    expect(field(page, "Role of score")).to_have_value("")
    field(page, "Role of score").select_option("Label")
    expect(page.locator(".roles")).to_contain_text("3 tasks, each with 2 labels")


def test_a_large_file_is_not_cut_inside_a_quoted_cell(page, tmp_path):
    note = '"' + ("x" * 99 + "\n") * 100 + '"'
    file = tmp_path / "notes.csv"
    file.write_text("site,note,y\n" + "".join(f"s{n % 3},{note},{n}\n" for n in range(1700)))
    visit(page, "upload")
    field(page, "Files").set_input_files(file)
    expect(page.locator(".roles")).to_contain_text("only their start")


def test_evaluating_shows_warnings_and_both_scores_and_keeps_no_rows(page, client, tmp_path):
    dataset, name = client.upload(table()), unique("m")
    first, second = (client.train(dataset, name=name, seed=k, **POOLED) for k in range(2))
    client.set_alias(name, "production", 1)
    frame = table().assign(y=lambda rows: rows.y + 1)
    frame.loc[0, "task"] = frame.task[0].upper()
    file = saved(frame, tmp_path / f"{unique('later')}.csv")
    visit(page, f"models/{second.id}")
    form = card(page, "Evaluate or update")
    expect(form).to_contain_text(f"builds on {second.ref}")
    button(page, "Point it at this version").click()
    expect(field(form, "Compare with")).not_to_contain_text("production")
    field(form, "Compare with").select_option(first.id)
    field(form, "Files").set_input_files(file)
    button(page, "Evaluate").click()
    (warning, *_) = client.upload(frame).warnings
    expect(form).to_contain_text(warning[:30])
    score = client.evaluate(first, frame).overall["rmse"]
    expect(form.locator(".tile", has_text=first.ref)).to_contain_text(f"{score:#.4g}")

    hold_one_request(page, "**/evaluate")
    with page.expect_request("**/evaluate"):
        button(page, "Evaluate").click()
    assert stored(client, file)
    page.unroute_all(behavior="ignoreErrors")
    page.reload()
    wait_until(lambda: not stored(client, file), "the rows to be deleted")


def test_large_labels_that_vary_little_are_told_apart(page, client):
    frame = table().assign(y=lambda rows: 1013.2 + rows.y / 100)
    visit(page, f"models/{client.train(client.upload(frame), report=True, **POOLED).id}")
    labels = card(page, "Predictions against the truth").locator("text", has_text="1,013")
    expect(labels.first).to_be_visible()
    assert len(set(labels.all_text_contents())) >= 2
    field(page, "a").fill("0")
    button(page, "Predict").click()
    low, high = page.locator(".answer strong").nth(1).inner_text().split(" to ")
    assert low.startswith("1,013.")
    assert low != high


def test_lists_and_forms_offer_what_can_be_used(page, client):
    visit(page, "jobs")
    dataset = client.upload(table(), name=" ")
    job = client.submit(dataset, name=unique("w" * 110), **POOLED)
    expect(page.get_by_role("row", name=job.name)).to_contain_text("Unnamed, 3 tasks")
    assert page.locator(".scrolling").evaluate("box => box.scrollWidth <= box.clientWidth")

    visit(page, f"datasets/{dataset.id}")
    offered = field(page, "Method").locator("option").all_text_contents()
    assert ("mtfl" in offered, "mtnmf" in offered) == (True, False)
