import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from covey.errors import InputError
from covey.io.options import TableOptions
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table

TOPICS = [
    "goal match team coach league striker season referee stadium penalty",
    "bank loan shares profit market investor merger earnings bond dividend",
    "oven flour butter recipe dough sugar bake pastry cream yeast",
]


def make_documents(count=90):
    rng = np.random.default_rng(0)
    topics = np.arange(count) % 3
    return [
        " ".join(["the", *rng.choice(TOPICS[topic].split(), 8), "today"]) for topic in topics
    ], topics


def compute_ari(result, true_labels):
    clusters = KMeans(len(set(true_labels)), n_init=3, random_state=0).fit_predict(
        result.features.embedded
    )
    return adjusted_rand_score(true_labels, clusters)


def test_document_table_is_clustered_by_terms():
    texts, topics = make_documents()
    texts[0] += " Zanzibar ann@example.com"
    result = preprocess_table(load_table({"source": ["a", "b"] * 45, "body": texts}))
    assert not result.column_usage["source"].used and compute_ari(result, topics) == 1
    assert not {"zanzibar", "ann", "the"} & set(result.preprocessor.continuous_encoders[0].terms)
    new_table = load_table(
        {"body": [texts[1], "nothing familiar"]}, schema=result.preprocessor.schema
    )
    numbers = result.preprocessor.transform(new_table).numbers
    np.testing.assert_allclose(numbers[0], result.features.numbers[1], atol=1e-6)
    assert np.isnan(numbers[1]).all()


def test_directory_and_list_load_as_documents(tmp_path):
    texts, topics = make_documents(12)
    for index, text in enumerate(texts):
        (tmp_path / f"{index:02}.txt").write_text(text + '\n\n"second", paragraph')
    (tmp_path / "picture.png").write_bytes(b"\x89PNG")
    table = load_table(tmp_path)
    assert table.columns["file"].get_texts()[:2] == ["00.txt", "01.txt"] and "1 file" in str(
        table.diagnostics[0]
    )
    assert compute_ari(preprocess_table(table), topics) == 1
    assert compute_ari(preprocess_table(load_table(texts)), topics) == 1


def test_unspaced_scripts_are_tokenized():
    rng = np.random.default_rng(0)
    words = [["足球", "比赛", "教练", "球队", "进球"], ["银行", "贷款", "股票", "市场", "利润"]]
    texts = ["".join(rng.choice(words[n % 2], 8)) for n in range(40)]
    assert compute_ari(preprocess_table(load_table(texts)), np.arange(40) % 2) == 1


def test_comment_column_is_used_only_if_requested():
    data = {
        "x": np.linspace(0, 1, 90),
        "y": np.linspace(0, 1, 90) ** 2,
        "comment": make_documents()[0],
    }
    assert not preprocess_table(load_table(data)).column_usage["comment"].used
    options = TableOptions(columns=("x", "comment"))
    assert preprocess_table(load_table(data, options), options).column_usage["comment"].used


def test_documents_without_shared_terms_raise():
    with pytest.raises(InputError, match="too few words"):
        preprocess_table(
            load_table(
                ["red fish swim fast", "tall trees grow slowly", "old cars rust away", "a b c d"]
            )
        )


def test_sentence_embedding_matches_topics_without_shared_terms():
    for package in ("onnxruntime", "tokenizers", "huggingface_hub"):
        pytest.importorskip(package, reason="needs the text extra")
    texts = [
        "The striker scored twice before half time",
        "Bake the dough until golden brown",
        "Our goalkeeper saved a late penalty",
        "Whisk eggs with sugar and melted butter",
        "Fans cheered as United won the league",
        "Simmer this sauce over low heat",
    ]
    options = TableOptions(text_encoder="minilm")
    assert compute_ari(preprocess_table(load_table(texts), options), [0, 1] * 3) == 1
