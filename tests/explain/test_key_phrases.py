import json

import numpy as np
import pandas as pd
import pytest

import covey
from covey.cli.summary_output import print_summary
from covey.preprocessing.bylines import has_bylines, remove_bylines
from covey.report.render import render_report
from covey.table.disclosure.terms import is_disclosable_term

PHRASES = ["exchange rate", "verify my identity", "top up"]
TOPIC_WORDS = [
    ["currency", "euro", "dollar", "foreign", "convert", "abroad"],
    ["passport", "document", "photo", "address", "proof", "upload"],
    ["balance", "credit", "automatic", "deposit", "wallet", "reload"],
]
SOURCES = ["AP", "Reuters", "Newsline Daily"]


@pytest.fixture(scope="module")
def stories():
    """Stories on three topics, whose sources are independent of the topic."""
    rng, titles, bodies = np.random.default_rng(0), [], []
    for index in range(180):
        words = rng.choice(TOPIC_WORDS[index % 3], 3, replace=False)
        source = SOURCES[index // 3 % 3]
        titles.append(f"{PHRASES[index % 3]}: {words[0]}, case {index} ({source})")
        bodies.append(
            f"{source} - On Tuesday they said {words[1]}, and again {words[2]} as before."
        )
    return pd.DataFrame({"title": titles, "body": bodies})


@pytest.fixture(scope="module")
def result(stories):
    return covey.cluster(stories, 3, "kmeans", kinds={"title": "text", "body": "text"})


def test_document_clusters_are_named_by_phrases(result):
    assert [result.names[label].split(", ")[0] for label in result.labels[:3]] == PHRASES
    assert result.profiles[result.labels[2]]["highlight"] == (
        "33% of documents, 100% of them mention “top up”"
    )


def test_bylines_form_no_topic_and_no_term(stories, result):
    assert (result.labels.reshape(-1, 3) == result.labels[:3]).all()
    assert not {"ap", "reuters", "newsline"} & set(
        result.explanation.description.text_encoder.terms
    )
    terms = " ".join(term for cluster in result.profiles for term in cluster["terms"]).lower()
    assert not {"ap", "reuters", "newsline", "said", "tuesday"} & set(terms.split())


def test_saved_model_ignores_bylines(stories, result, tmp_path):
    result.save(tmp_path / "model.covey")
    model = covey.load(tmp_path / "model.covey")
    other_source = stories.assign(
        body=stories.body.str.replace(r"^.*? - ", "Passport Photo - ", regex=True)
    )
    assert (model.assign(other_source).labels == result.labels).all()


def test_typical_title_is_in_terminal_only(stories, result, capsys, tmp_path):
    titles = result.explanation.typical_titles
    print_summary(summary := result.summary(), tmp_path, result)
    terminal, forwarded = (
        capsys.readouterr().out,
        json.dumps(summary) + render_report(result.explanation),
    )
    for label, title in enumerate(titles):
        assert stories.title[result.labels == label].str.startswith(f"{title} (").any()
        assert title in terminal and title not in forwarded


def test_typical_title_needs_both_reveal_options(stories):
    options = {"kinds": {"title": "text", "body": "text"}, "reveal_rows": True}
    assert (
        "typical_title" not in covey.cluster(stories, 3, "kmeans", **options).summary()["groups"][0]
    )
    result = covey.cluster(stories, 3, "kmeans", reveal=["title", "body"], **options)
    assert result.summary()["groups"][0]["typical_title"] in render_report(result.explanation)


def test_embeddings_are_named_by_the_text_beside_them(stories):
    vectors = np.eye(8)[np.arange(180) % 3] + np.random.default_rng(0).normal(0, 0.05, (180, 8))
    frame = pd.DataFrame({"title": stories.title, "embedding": vectors.tolist()})
    result = covey.cluster(frame, 3, "kmeans", columns=["embedding"], kinds={"title": "text"})
    assert [result.names[label].split(", ")[0] for label in result.labels[:3]] == PHRASES


def test_like_replaces_a_name_with_a_withheld_word(tmp_path):
    rng, people = np.random.default_rng(0), ["Anna Kowalski", "Peter Svensson"]
    texts = [
        f"{people[index % 2]} wrote, " + ", ".join(rng.choice(TOPIC_WORDS[index % 2], 7))
        for index in range(100)
    ]
    revealed = covey.cluster({"text": texts}, 2, "kmeans", reveal=["text"])
    assert {name.split(", ")[0] for name in revealed.names} <= {f"{p} wrote" for p in people} | {
        *people
    }
    revealed.save(tmp_path / "model.covey")
    names = " ".join(covey.cluster({"text": texts}, like=tmp_path / "model.covey").names).lower()
    assert not {"anna", "kowalski", "peter", "svensson"} & set(names.replace(",", "").split())


def test_account_numbers_are_not_terms():
    rng = np.random.default_rng(0)
    texts = [
        f"About account AC7712{index % 2}: " + ", ".join(rng.choice(TOPIC_WORDS[index % 2], 6))
        for index in range(100)
    ]
    assert "ac7712" not in json.dumps(covey.cluster(texts, 2, "kmeans").summary()).lower()


def test_phrase_that_is_a_personal_name_is_withheld():
    rng = np.random.default_rng(0)
    texts = [
        f"Hello {['Mark Brown', 'Rose Hill'][index % 2]}, "
        + ", ".join(rng.choice(TOPIC_WORDS[index % 2], 6))
        + ", mark the brown rose on the hill" * (index % 4 < 2)
        for index in range(120)
    ]
    summary = json.dumps(covey.cluster(texts, 2, "kmeans").summary()).lower()
    assert "mark brown" not in summary and "rose hill" not in summary


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("Rates rise (AP)\nAP - The bank acted.", "Rates rise\nThe bank acted."),
        ("Rates rise (PC World) PC World - The bank acted.", "Rates rise  The bank acted."),
        ("Rates rise NEW YORK (Reuters) - Oil fell.", "Rates rise Oil fell."),
        (" NEW YORK (Reuters) - Oil fell.", "Oil fell."),
        ("BAGHDAD, Iraq -- Talks began.", "Talks began."),
        ("By Ann Lee, Staff Writer: Talks began.", "Talks began."),
        ("Oil fell - again - on Monday.", "Oil fell - again - on Monday."),
    ],
)
def test_byline_is_removed(document, expected):
    assert remove_bylines(document).replace(" \n", "\n") == expected


def test_topic_prefixes_are_not_bylines():
    assert not has_bylines(
        ["Excel - sum a column", "LINQ - join two lists", "Sort a range (VBA)"] * 20
    )


@pytest.mark.parametrize(
    ("template", "is_shown"),
    [
        ("How to {verb} in Haskell?", True),
        ("We have no confidence in Haskell.", False),
        ("New {verb} in Haskell trial", False),
        ("Please ask Haskell about it", False),
    ],
)
def test_listed_name_is_shown_only_if_used_as_a_thing(template, is_shown):
    documents = [template.format(verb=verb) for verb in ("sort", "count", "parse", "fold", "print")]
    assert is_disclosable_term("haskell", documents * 2) is is_shown


@pytest.mark.parametrize("name", ["Maria", "Johnson", "Smith", "Oyelaran", "Mark", "jsmith42"])
@pytest.mark.parametrize(
    "templates",
    [
        "I work in {}'s team.|A problem in {}'s office.|I met with {}.|No confidence in {}.",
        "Please loop in {}.|We should bring in {}.|They called in {}.|Copying in {}.",
        "I ran into {}.|We bumped into {}.|HR is looking into {}.|A car crashed into {}.",
        "The trust we have in {}.|I see potential in {}.|The faith I put in {}.|We invest in {}.",
        "A friend in {}, who helps.|A leader in {}: she listens.|An ally in {}.|A mentor in {}.",
        "I cannot connect using {}.|An error using {}.|Access using {}.|Signed in using {}.",
        "Next week we will draft in {}.",
    ],
)
def test_person_after_a_preposition_is_withheld(name, templates):
    documents = [template.format(name) for template in templates.split("|")] * 10
    assert not is_disclosable_term(name.lower(), documents)
