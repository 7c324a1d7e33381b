"""Text as words, character n-grams and embeddings, from the request to the export."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer

from jointfit import InputError, load
from jointfit.api_types import TrainSpec
from jointfit.archive import read_archive, write_archive
from jointfit.embedding.runtime import Runtime
from jointfit.errors import FormatError
from jointfit.features.text import Characters
from jointfit.model.storage import FORMAT, FORMAT_VERSION
from jointfit.training import corpus
from jointfit.training.additions import add_tasks
from jointfit.training.job import Training
from jointfit.wording import ADD_ENCODER
from tests.support.text import DIMENSION, requests, toy_encoder
from tests.support.training import dataset, exported, outputs, related, reloaded, train

PER_TASK = {"feature_space": "per_task"}
LINEAR = {"methods": ["pooled", "independent"]}


@pytest.fixture(scope="module")
def toy():
    return toy_encoder()


def column(language, own):
    return f"text_{language}" if own else "text"


def languages(own=False, n=9):
    return [requests(name, n, column=column(name, own)) for name in "abc"]


def accuracy(model, language, name="text", **options):
    test = requests(language, 60, seed=1, column=name)
    return np.mean(model.predict(test["X"], language, **options) == test["y"])


@pytest.fixture(scope="module", params=["one column", "own columns", "per_task"])
def case(request, toy):
    """A model of `auto`, with its tasks, their options, and whether their columns' names differ."""
    own, options = request.param != "one column", PER_TASK if request.param == "per_task" else {}
    tasks = languages(own)
    return train(tasks, params=LINEAR, options=options, encoders=[toy]), tasks, options, own


def test_languages_with_nothing_in_common_share_the_embeddings(case):
    model, _, _, own = case
    assert model.info.text_encoders == ["toy"]
    assert min(accuracy(model, name, column(name, own)) for name in "abc") > 0.9
    assert accuracy(model, "d", column("a", own), unknown_task="shared") > 0.9
    assert any("`text_encoder: none`" in text and " MB" in text for text in model.info.warnings)
    assert ADD_ENCODER not in model.report.summary
    # The tasks alone get the encoder too, and guess far better than their words would let them.
    assert model.report.independent.overall["accuracy"] > 0.7


def test_transform_puts_one_topic_in_one_place(case):
    model, _, _, own = case
    a, b = (
        model.transform(requests(name, 3, column=column(name, own))["X"], name) for name in "ab"
    )
    assert a.shape == (3, DIMENSION) == (3, model.info.shared_dim)
    assert (a @ b.T).argmax(axis=1).tolist() == [0, 1, 2]


def test_an_explanation_credits_the_tasks_own_text_column(case):
    model, tasks, _, own = case
    found = model.explain(tasks[1]["X"], "b")
    others = [k for k, name in enumerate(found.columns) if name not in (column("b", own), "task")]
    assert_allclose(found.contributions[:, others], 0, atol=1e-9)
    likeliest = outputs(model, tasks[1]["X"], "b").max(axis=1)
    assert_allclose(np.exp(found.base + found.contributions.sum(axis=1)), likeliest)


def test_method_and_params_can_be_submitted_again(case, toy):
    model, tasks, options, _ = case
    encoders = [toy, toy_encoder("later", meaningful=False)]
    again = train(
        tasks, model.info.method, params=model.info.params, options=options, encoders=encoders
    )
    assert again.info.params == model.info.params
    assert_allclose(*(outputs(m, tasks[0]["X"], "a") for m in (model, again)), atol=1e-3)


def test_a_task_can_be_added_to_an_export(case):
    model, tasks, options, own = case
    name = column("d" if options else "b", own)
    new = dataset([requests("d", 6, column=name)], **options)
    grown = pickle.loads(pickle.dumps(add_tasks(reloaded(model), new)))
    assert accuracy(grown, "d", name) > 0.9
    assert_allclose(*(outputs(m, tasks[1]["X"], "b") for m in (model, grown)), atol=1e-12)


def test_a_file_without_its_encoder_or_with_another_says_so(toy):
    model, X = train(languages(), "pooled", text_encoder="toy", encoders=[toy]), requests("a")["X"]
    model.save(bare := io.BytesIO(), text_encoders=False)
    assert len(exported(model)) > len(bare.getvalue()) + toy.info.size
    with pytest.raises(FormatError, match="lacks the encoder 'toy'"):
        load(bare).text_encoders[0].files()
    assert_allclose(outputs(load(bare, toy.store), X, "a"), outputs(model, X, "a"))
    manifest, arrays = read_archive(io.BytesIO(exported(model)), FORMAT, FORMAT_VERSION)
    next(own for name, own in arrays.items() if name.endswith(".onnx"))[-1] ^= 1
    write_archive(changed := io.BytesIO(), FORMAT, FORMAT_VERSION, manifest, arrays)
    with pytest.raises(FormatError, match="damaged"):
        load(changed)


def test_a_text_is_embedded_once_a_job(toy, monkeypatch):
    embedded, embed, shown = [], Runtime.embed, []

    def counted(self, texts, *rest):
        embedded.extend(texts)
        return embed(self, texts, *rest)

    monkeypatch.setattr(Runtime, "embed", counted)
    tasks = [requests(name, seed=7) for name in "ab"]
    first, other = (Training(dataset(tasks), TrainSpec(params=LINEAR), None, [toy]) for _ in "12")
    first.run(shown.append)
    other.corpus.restore(first.corpus.dump())
    other.run()
    assert sorted(embedded) == sorted(row["text"] for task in tasks for row in task["X"])
    assert 0 < shown[0] <= first.corpus.share
    assert (np.diff(shown) > -1e-9).all()


def test_on_text_alone_mtfl_is_tried_only_on_request():
    def tried(**params):
        plan = Training(dataset(languages()), TrainSpec(params=params)).plan()
        return {family.method for family in plan.families}

    assert tried() == {"independent", "pooled", "bayes"}
    assert "mtfl" in tried(methods=["mtfl"])


def test_an_encoder_that_does_not_help_is_dropped_unless_it_was_named():
    noise, tasks = toy_encoder("noise", meaningful=False), languages(n=30)
    for task in tasks:
        # A word that gives the label away, and that the encoder does not know.
        task["X"] = [
            {"text": f"{x['text']} {y}"} for x, y in zip(task["X"], task["y"], strict=True)
        ]
    params = {"methods": ["pooled"]}
    assert train(tasks, params=params, encoders=[noise]).info.text_encoders == []
    named = train(tasks, params=params, encoders=[noise], text_encoder="noise")
    assert named.info.text_encoders == ["noise"]
    assert any("did not help" in text for text in named.info.warnings)


def test_text_and_a_tables_columns_both_count(toy):
    def rows(name, n, seed):
        task, rng = requests(name, n, seed), np.random.default_rng([seed, ord(name)])
        for k, row in enumerate(task["X"]):
            row |= {"size": rng.normal(), "plan": rng.choice(["basic", "pro"]).item()}
            task["y"][k] = 3.0 * (k % 3) + 2 * row["size"] + 0.1 * rng.normal()
            row["text"] = None if (k, seed) == (4, 0) else row["text"]
        return task

    params = {"methods": ["bayes", "boost"]}
    model = train([rows(name, 24, 0) for name in "abc"], params=params, encoders=[toy])
    tried = {(p.method, p.params["text_features"]) for p in model.report.search}
    assert {("boost", "none"), ("bayes", "toy"), ("bayes", "characters")} <= tried
    test = rows("a", 60, 1)
    # Either alone leaves an error of 2 or more.
    assert np.std(reloaded(model).predict(test["X"], "a") - test["y"]) < 1.2


@pytest.mark.parametrize("options", [{}, PER_TASK])
def test_text_beside_a_time_column(toy, options):
    tasks = [requests(name, 24) for name in "ab"]
    for task in tasks:
        task["y"] = [3.0 * (k % 3) + k / 100 for k in range(24)]
        task["time"] = np.arange("2024-01-01", 24, dtype="datetime64[D]").astype(str).tolist()
    params = {"methods": ["pooled", "last_period"]}
    model = train(tasks, params=params, options=options, encoders=[toy], text_encoder="toy")
    found = reloaded(model).predict(requests("a", 30, seed=1)["X"], "a", time="2024-01-25")
    assert np.corrcoef(found, np.arange(30) % 3)[0, 1] > 0.8


def test_a_task_with_no_text_is_pointed_out(toy):
    model = train(languages(), "pooled", options=PER_TASK, encoders=[toy])
    bare = {"name": "d", "X": [{"size": 1}, {"size": 2}], "y": ["billing", "repair"]}
    grown = add_tasks(model, dataset([bare], **PER_TASK))
    assert "no text column in task 'd'" in grown.info.warnings[0]
    assert grown.explain(bare["X"], "d").contributions[:, 0].tolist() == [0, 0]


def test_coefficients_undo_the_texts_weight():
    tasks = [requests(name, 30) | {"y": [float(k % 3) for k in range(30)]} for name in "ab"]
    light, heavy = (
        train(tasks, "pooled", problem="regression", params={"text_weight": w, "ridge": w**2})
        .coefficients("a")
        .outputs[0]
        for w in (1, 3)
    )
    assert heavy.weights == pytest.approx(light.weights, abs=1e-6)


def test_character_ngrams_are_scikit_learns_and_serve_misspellings():
    text = "Wo ist  mein Paket? 荷物はどこ"
    theirs = CountVectorizer(analyzer="char_wb", ngram_range=(2, 4)).build_analyzer()
    assert sorted(Characters.terms_of(text)) == sorted(theirs(text))
    texts = ["please refund the payment", "the parcel was never delivered"]
    task = {"name": "a", "X": [{"text": text} for text in texts], "y": ["billing", "delivery"]}
    params, options = {"text_features": "characters", "ridge": 1}, {"text_columns": ["text"]}
    model = train([task], "pooled", params=params, options=options)
    typed = [{"text": text} for text in ("refnd paymnet", "parcle delivry")]
    assert model.predict(typed, "a").tolist() == task["y"]


def test_the_report_says_what_would_let_tasks_share():
    def summary(tasks, **fields):
        return train(tasks, "independent", **fields).report.summary

    assert "no column in common" not in summary(languages())
    assert ADD_ENCODER in summary(languages())
    assert ADD_ENCODER not in summary(languages(), text_encoder="none")
    assert "the same name in each. A text encoder" in summary(languages(own=True))
    matrices = summary(related(width=(4, 5, 6)))
    assert "no column in common" in matrices
    assert "encoder" not in matrices


def test_too_much_text_is_embedded_only_on_request(toy, monkeypatch):
    monkeypatch.setattr(corpus, "_MOST_ROWS", 10)
    model = train(languages(), "pooled", encoders=[toy])
    assert not model.text_encoders
    assert any("No text encoder was tried" in text for text in model.info.warnings)
    assert train(languages(), "pooled", encoders=[toy], text_encoder="toy").text_encoders


@pytest.mark.parametrize(
    ("tasks", "fields", "message"),
    [
        (
            languages(),
            {"text_encoder": "e5"},
            "No text encoder is named 'e5'. Use the encoder 'toy'",
        ),
        (languages(), {"params": {"text_features": "letters"}}, "named 'letters'"),
        (languages(), {"params": {"text_features": "none"}}, "no feature"),
        (languages(), {"params": {"text_features": "toy"}, "text_encoder": "none"}, "rules out"),
        (languages(), {"options": PER_TASK, "text_encoder": "none"}, "share their features"),
        (related(), {"text_encoder": "toy"}, "needs a text column"),
    ],
)
def test_what_cannot_work_is_refused(toy, tasks, fields, message):
    with pytest.raises(InputError, match=message):
        train(tasks, "pooled", encoders=[toy], **fields)


def test_data_without_text_gets_the_same_plan_whatever_is_stored(toy):
    plans = [Training(dataset(related()), TrainSpec(), None, own).plan() for own in ([], [toy])]
    assert plans[0] == plans[1]
    assert b"text_" not in plans[0].dump()
