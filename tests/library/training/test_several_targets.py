"""One model of several label columns."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import cross_val_score

from jointfit import JointClassifier, JointRegressor
from jointfit.api_types import TrainSpec
from jointfit.data.dataset import Dataset
from jointfit.errors import InputError, JointfitWarning, UnknownTaskError
from jointfit.io.options import Limits, Source
from jointfit.targets.kinds import make_target
from jointfit.targets.known_labels import KnownLabels, Outcome
from jointfit.training.multi_target import training_for
from jointfit.training.multi_target_changes import add_tasks, update
from jointfit.training.target_requests import check_targets
from tests.support.patients import LABELS, QUICK, fit, patients, read
from tests.support.training import reloaded

each_layout = pytest.mark.parametrize("clinics", [0, 3])


@cache
def model_of(clinics=0, known_labels=False):
    return reloaded(fit(patients(clinics=clinics), known_labels=known_labels))


def fresh(clinics=0, n=1500):
    return patients(n, seed=1, clinics=clinics, blanks=0)


@each_layout
def test_each_column_has_its_own_type_scale_and_intervals(clinics):
    model, rows = model_of(clinics), fresh(clinics)
    found = model.answer(rows, interval=0.9).targets
    assert list(found) == list(model.info.targets) == LABELS
    assert [own.classes for own in found.values()] == [None, None, ["no", "yes"], ["A", "B", "C"]]
    for name, noise in (("height", 0.02), ("mg/dl", 22.4)):
        assert np.std(rows[name] - found[name].predictions) < 1.1 * noise
        assert 0.84 < rows[name].between(found[name].lower, found[name].upper).mean() < 0.96
        assert np.mean(np.subtract(found[name].upper, found[name].lower)) < 4.2 * noise
    assert roc_auc_score(rows["ill"], found["ill"].probabilities[:, 1]) > 0.65  # At best 0.73.
    assert np.mean(rows["type"] == found["type"].predictions) > 0.65


def test_auto_keeps_a_small_unit_beside_a_large_one():
    rows = fresh()
    model = fit(patients(120), LABELS[:2], method="auto", params={})
    assert len(model.parts) == 1
    assert "forest" in {point.method for point in model.report.search}
    assert min(r2_score(rows[LABELS[:2]], model.predict(rows), multioutput="raw_values")) > 0.55


def test_beside_a_task_column_each_is_the_model_of_that_column_alone():
    rows, together = fresh(3, 30), model_of(3)
    for name in "mg/dl", "ill":
        alone = fit(patients(clinics=3), [name])
        assert_array_equal(together.predict(rows, name), alone.predict(rows))


@each_layout
def test_naming_a_column_gives_what_asking_for_all_does(clinics, tmp_path):
    model, rows = model_of(clinics), fresh(clinics, 6)
    whole = model.predict(rows)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    files, keys = [Source(path.name, path)], [f"{key}/" for key in rows.get("task", [])] or [""] * 6
    assert whole.shape == (6, 4)
    assert_array_equal(model.answer_files(files, Limits()).to_array()[:, 2:], whole[:, 2:])
    assert_array_equal(model.predict(rows, "ill"), whole[:, 2])
    assert_allclose(model.answer_files(files, Limits(), task="mg/dl").predictions, [*whole[:, 1]])
    names = [key + LABELS[k % 2] for k, key in enumerate(keys)]
    assert_allclose(model.predict(rows, names), [whole[k, k % 2] for k in range(6)])
    with pytest.raises(InputError, match="different kinds"):
        model.predict(rows, [keys[0] + "ill", *names[1:]])
    with pytest.raises(UnknownTaskError, match="heigth"):
        model.predict(rows, "heigth")


def test_a_frame_of_answers_has_a_row_for_each_row():
    rows = fresh(3, 4).set_axis(list("wxyz"))
    frame = model_of(3).answer(rows, interval=0.8, keep_columns=["a"]).to_frame()
    assert list(frame.index) == list("wxyz")
    assert list(frame["task"]) == ["c0", "c1", "c2", "c0"]
    assert list(frame.columns[1:4]) == ["prediction_height", "lower_height", "upper_height"]
    assert {"probability_ill_yes", "set_type", "a"} < set(frame.columns)


@each_layout
def test_known_labels_inform_the_others_and_never_themselves(clinics):
    model, rows = model_of(clinics, True), fresh(clinics)
    bare = model.answer(rows.drop(columns=LABELS)).targets
    assert bare["mg/dl"].predictions == model_of(clinics).predict(rows, "mg/dl").tolist()
    given = model.answer(rows).targets
    before, after = (
        roc_auc_score(rows["ill"], a["ill"].probabilities[:, 1]) for a in (bare, given)
    )
    assert after > before + 0.15
    assert_allclose(model.predict_proba(rows.assign(ill="no"), "ill"), given["ill"].probabilities)

    scores, reported = model.evaluate(rows), model.report.model
    for found, tolerance in ((scores, 0.01), (reported, 0.07)):
        assert found.targets["ill"]["roc_auc"] == pytest.approx(after, abs=tolerance)
        alone = found.without_known_labels.targets["ill"]["roc_auc"]
        assert alone == pytest.approx(before, abs=tolerance)


def test_known_labels_are_read_from_files_and_records_alike(tmp_path):
    model, rows = model_of(3, True), patients(9, seed=2, clinics=3, blanks=0.4)
    rows.to_csv(path := tmp_path / "rows.csv", index=False, na_rep="NA")
    records = [row.dropna().to_dict() for _, row in rows.iterrows()]
    expected = model.predict(rows, "mg/dl")
    assert np.abs(expected - model.predict(rows[["task", "a", "b"]], "mg/dl")).max() > 1
    assert_allclose(model.predict(records, "mg/dl"), expected)
    from_file = model.answer_files([Source(path.name, path)], Limits())
    assert_allclose(from_file.targets["mg/dl"].predictions, expected)
    assert from_file.kept is None
    with pytest.raises(InputError, match=r"'ill'.*maybe"):
        model.predict(rows.assign(ill="maybe"))


def test_the_shift_is_the_conditional_mean_of_normal_errors():
    covariance = np.array([[4, 1.6, -1], [1.6, 1, -0.3], [-1, -0.3, 1]])
    errors = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 20_000)

    def outcomes(y):
        return {
            k: Outcome(make_target(), np.zeros(len(y)), own)
            for k, own in zip("abc", y.T, strict=True)
        }

    known = KnownLabels.fit(outcomes(errors))
    found = known.informed(
        outcomes(np.array([[9, 1, -2], [np.nan, 1, np.nan], [1, np.nan, np.nan]]))
    )
    both = covariance[0, 1:] @ np.linalg.solve(covariance[1:, 1:], [1, -2])
    assert_allclose(found["a"], [both, 1.6, 0], atol=0.06)


def test_explanations_go_by_target_and_show_the_known_labels():
    model, rows = model_of(0, True), fresh(n=5)
    found, answer = model.explain(rows), model.answer(rows).targets
    totals = {k: own.base + own.contributions.sum(axis=1) for k, own in found.targets.items()}
    assert found.targets["ill"].columns == ["a", "b", "known_labels", "task"]
    assert_allclose(totals["mg/dl"], answer["mg/dl"].predictions)
    assert_allclose(expit(totals["ill"]), answer["ill"].probabilities[:, 1])
    assert "contribution_ill_b" in found.to_frame()
    assert not model.explain(rows[["a", "b"]], "ill").contributions[:, 2].any()


@each_layout
def test_the_report_and_an_evaluation_go_by_target(clinics):
    model, rows = model_of(clinics), fresh(clinics)
    assert [task.name for task in model.report.model.tasks] == model.info.tasks
    assert "For label column 'ill':" in model.report.summary
    scores = model.evaluate(rows, versus=model)
    error = np.sqrt(np.mean((rows["height"] - model.predict(rows, "height")) ** 2))
    assert scores.targets["height"]["rmse"] == pytest.approx(error)
    assert model.report.model.targets["height"]["rmse"] == pytest.approx(error, rel=0.2)
    assert scores.versus.verdict == "unclear"
    assert list(model.evaluate(rows.drop(columns=LABELS[1:])).targets) == ["height"]
    assert model.evaluate(rows.drop(columns=LABELS), y=rows[LABELS]).targets == scores.targets


@each_layout
def test_an_update_is_the_fit_to_all_rows_and_can_be_updated_again(clinics):
    rows, new = patients(clinics=clinics), patients(60, seed=3, clinics=clinics)
    model, merged = update(model_of(clinics, True), [read(rows)], read(new[:30]))
    merged.save(file := io.BytesIO())
    model, merged = update(reloaded(model), [Dataset.load(file)], read(new))
    whole, test = fit(pd.concat([rows, new])), fresh(clinics, 20).drop(columns=LABELS)
    assert_allclose(model.predict(test, "height"), whole.predict(test, "height"), rtol=1e-4)
    assert merged.summary().targets["ill"].labels.classes == ["no", "yes"]
    assert merged.n_rows == 4 * 360
    assert model.info.known_labels
    assert (model.report.update.n_new, model.report.update.n_repeated) == (4 * 30, 4 * 30)


def test_an_added_task_gets_every_column():
    rows = patients(40, seed=4).assign(task="new")
    model = add_tasks(model_of(3), read(rows))
    assert model.predict(rows).shape == (40, 4)
    assert_array_equal(model.predict(fresh(3, 5)), model_of(3).predict(fresh(3, 5)))


def test_a_view_for_some_tasks_answers_for_no_other():
    view, rows = model_of(3, True).for_tasks({"c0", "c1/ill"}), fresh(n=2)[["a", "b"]]
    assert list(reloaded(view).answer(rows, "c0").targets) == LABELS
    assert len(view.predict(rows, "c1/ill")) == 2
    for task in "c1", "c1/height", "c2", "c2/ill":
        with pytest.raises(UnknownTaskError):
            view.predict(rows, task, unknown_task="shared")


def test_the_rows_are_stored_once():
    rows = patients().join(pd.DataFrame(np.random.default_rng(0).random((300, 50))).add_prefix("x"))
    sizes = []
    for labels in LABELS[:1], LABELS[:2]:
        (data := read(rows, labels)).save(file := io.BytesIO())
        sizes.append(file.tell())
    assert sizes[1] < 1.1 * sizes[0]
    assert_array_equal(Dataset.load(file).frames[0].numbers, data.frames[0].numbers)


def test_problem_may_be_given_by_column():
    rows = patients().assign(grade=np.arange(300) % 4)
    with pytest.raises(InputError, match=r"'grade'.*quantities or classes"):
        check_targets(TrainSpec(), read(rows, [*LABELS, "grade"]).summary(), {})
    beside_numbers = read(rows, ["height", "grade"]).summary()
    assert beside_numbers.problem == "regression"
    assert "'grade' could be quantities or classes" in beside_numbers.warnings[0]
    data = read(rows, ["height", "grade"], problem={"Grade": "classification"})
    assert training_for(data, TrainSpec(**QUICK)).run().info.targets["grade"].classes == [
        0,
        1,
        2,
        3,
    ]
    with pytest.raises(InputError, match="`problem` names column 'a'"):
        read(rows, problem={"a": "regression"})


@pytest.mark.parametrize(
    ("change", "fields", "message"),
    [
        ({"height": np.nan}, {}, "'height': No row is labelled"),
        ({"ill": "no"}, {}, "'ill': Every label is the same"),
        ({}, {"problem": "regression"}, "'ill': Regression needs numeric"),
        ({}, {"method": "tsvm"}, "'height': `tsvm` cannot do regression"),
        ({}, {"positive_class": "sick"}, "`positive_class`"),
    ],
)
def test_a_column_that_cannot_be_used_is_refused_by_name(change, fields, message):
    with pytest.raises(InputError, match=message):
        check_targets(TrainSpec(**fields), read(patients().assign(**change)).summary(), {})


def test_a_setting_goes_to_the_columns_that_it_suits():
    params = {"ridge": 1.0, "loss": "quantile", "quantile": 0.9}
    model = fit(patients(), params=params, positive_class="no", threshold=0.8, metric="roc_auc")
    targets = model.info.targets
    assert (targets["ill"].positive_class, targets["ill"].threshold) == ("no", 0.8)
    assert [own.quantile for own in targets.values()] == [0.9, 0.9, None, None]
    assert [part.metric for part in model.report.parts] == ["pinball", "roc_auc", "log_loss"]


def test_the_estimators_take_a_y_of_several_columns():
    rows, test, quick = patients(), fresh(n=200), {"method": "independent", "params": {"ridge": 1}}
    X, new = rows[["a", "b"]].to_numpy(), test[["a", "b"]].to_numpy()
    numbers = JointRegressor(**quick).fit(X, rows[LABELS[:2]].to_numpy())
    assert (predicted := numbers.predict(new)).dtype == np.float64
    assert numbers.score(new, test[LABELS[:2]].to_numpy()) == r2_score(test[LABELS[:2]], predicted)
    assert numbers.predict_interval(new).shape == (200, 2, 2)
    assert numbers.update(new, test[LABELS[:2]].to_numpy()).predict(X).shape == (300, 2)
    assert numbers.feature_importances_.min() > 0.3

    classes = JointClassifier(**quick).fit(X, rows[LABELS[2:]])
    assert [list(own) for own in classes.classes_] == [["no", "yes"], ["A", "B", "C"]]
    assert [own.shape for own in classes.predict_proba(new)] == [(200, 2), (200, 3)]
    assert (
        classes.score(new, test[LABELS[2:]])
        == (classes.predict(new) == test[LABELS[2:]]).mean().mean()
    )


def test_an_estimator_takes_mixed_types_known_labels_and_unseen_tasks():
    rows = patients(clinics=3)
    plain, informed = (
        JointRegressor("bayes", {"covariance": "isotropic"}, known_labels=known)
        for known in (False, True)
    )
    low, high = (
        cross_val_score(own, rows, rows[LABELS[:3]], cv=2).mean() for own in (plain, informed)
    )
    assert 0.7 < low < high - 0.03
    with pytest.warns(JointfitWarning, match="c9"):
        row = plain.fit(rows[["task", "a", "b"]], rows[LABELS[:3]]).predict(rows.assign(task="c9"))[
            0
        ]
    assert [type(label) for label in row] == [float, float, str]


def test_each_label_column_has_an_equal_say_in_the_importance():
    """`a` sets the height, in metres, and `b` a label that is a hundred times as large."""
    shares = {item.column: item.share for item in model_of().report.parts[0].importance}
    assert shares["a"] == pytest.approx(0.5, abs=0.1)
    assert shares["b"] == pytest.approx(0.5, abs=0.1)
