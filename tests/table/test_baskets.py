"""Pivots, aggregates and basket measures of a transaction table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from covey.errors import InputError
from covey.io.options import TableOptions
from covey.metrics import adjusted_rand_score
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table
from covey.table.transactions import lines
from covey.table.transactions.purchases import map_share_indices
from covey.utils.diagnostics import DiagnosticCode
from tests.naive.transactions import aggregate_customers, generate_transactions

SMALL_LOG = """who,date,amount,profit,rating,channel,plan,lifetime_total
a,2024-01-03,30,3,5,web,gold,900
a,2024-01-01,10,1,2,shop,gold,900
a,2024-01-04,20,,,,gold,900
b,2024-01-02,5.5,-2,1,Shop ,basic,70
b,2024-01-02,4.5,4,4,web,basic,70
"""


def load_customers(frame, schema=None, **options):
    return load_table(frame, TableOptions(per="customer", **options), schema)


def to_frame(table):
    """Return the numeric columns, indexed by customer."""
    customers, *columns = table.columns.values()
    return pd.DataFrame({c.name: c.values for c in columns}, index=customers.get_texts())


def list_codes(table):
    return [diagnostic.code for diagnostic in table.diagnostics]


@pytest.mark.parametrize("seed", range(3))
def test_aggregates_match_pandas_in_any_row_order_and_partitioning(seed, monkeypatch):
    frame = generate_transactions(seed, 60, order_count=2)[0]
    is_return = np.random.default_rng(seed).random(len(frame)) < 0.15
    frame.loc[is_return, ["quantity", "sales"]] *= -1
    actual = to_frame(load_customers(frame, pivot="category"))
    expected = aggregate_customers(frame)
    assert set(actual) == set(expected)
    np.testing.assert_allclose(actual, expected.loc[actual.index, actual.columns], atol=1e-9)

    monkeypatch.setattr(lines, "PARTITION_LINES", 100)
    shuffled = to_frame(load_customers(frame.sample(frac=1, random_state=seed), pivot="category"))
    pd.testing.assert_frame_equal(shuffled.loc[actual.index], actual, check_exact=True)


@pytest.mark.parametrize(
    ("name", "aggregate", "expected"),
    [
        ("profit", None, [4, 2]),
        ("amount", None, [60, 10]),
        ("rating", None, [3.5, 2.5]),
        ("lifetime_total", None, [900, 70]),  # Repeated on each line, so it is not summed.
        ("profit", "mean", [2, 1]),
        ("rating", "sum", [7, 5]),
        ("profit", "count", [2, 2]),
        ("channel", "count", [2, 2]),
        ("profit", "last", [3, 4]),
    ],
)
def test_aggregate_of_extra_column(read, name, aggregate, expected):
    options = {"aggregate": {name: aggregate}} if aggregate else {"describe": [name]}
    table = read(SMALL_LOG, per="who", amount_column="amount", **options)
    assert table.columns[name].values.tolist() == expected


def test_format_1_spec_keeps_mean_and_has_no_basket_measures():
    frame = generate_transactions(0, 30)[0]
    schema = load_customers(frame, describe=["profit"]).schema
    spec = replace(schema.rfm_spec, aggregates=(), basket_measures=(), units_column="")
    table = load_customers(frame, replace(schema, rfm_spec=spec, parse_specs=()))
    assert list(table.columns) == ["customer", "recency", "orders", "spend", "profit"]
    np.testing.assert_allclose(
        table.columns["profit"].values, frame.groupby("customer").profit.mean()
    )


def test_category_in_columns_is_pivoted_unless_constant_per_customer(read):
    options = {"per": "who", "amount_column": "amount", "columns": ["channel", "plan"]}
    table = read(SMALL_LOG, **options, weights={"channel": 2})
    assert table.columns["web share"].values.tolist() == [0.75, 0.45]
    assert table.columns["plan"].get_texts() == ["gold", "basic"]
    weighted = preprocess_table(table, TableOptions(**options, weights={"channel": 2}))
    assert weighted.number_sources[:2] == table.schema.rfm_spec.share_columns
    unweighted = preprocess_table(table, TableOptions(**options))
    ratios = weighted.features.number_weights / unweighted.features.number_weights
    assert ratios[:2].tolist() == [2, 2]


def test_described_category_keeps_latest_value_and_suggests_pivot(read):
    table = read(SMALL_LOG, per="who", amount_column="amount", describe=["channel"])
    assert table.columns["channel"].get_texts() == ["web", "web"]
    assert DiagnosticCode.RFM_LAST_LABEL in list_codes(table)


def test_log_without_amounts_pivots_line_counts_and_flags():
    frame = generate_transactions(0, 30)[0]
    frame = frame.assign(promo=np.where(frame.discount > 0, "yes", "no"))
    columns = ["customer", "order_id", "date", "category", "promo"]
    actual = to_frame(load_customers(frame[columns], pivot="category"))
    assert (actual.basket_size == 4).all()
    for name, is_counted in [
        ("Toys share", frame.category == "Toys"),
        ("discount_share", frame.discount > 0),
    ]:
        np.testing.assert_allclose(actual[name], is_counted.groupby(frame.customer).mean())


def test_rare_labels_are_pooled_and_equal_names_are_prefixed():
    frame = generate_transactions(0, 40)[0]
    frame["aisle"] = frame.category
    frame.loc[frame.customer == "C0001", "category"] = "Secret"
    table = load_customers(frame, pivot=["category", "aisle"])
    assert {"category Toys share", "aisle Toys share"} < set(table.columns)
    assert table.columns["category other category share"].values.nonzero()[0].tolist() == [1]
    assert "Secret" not in repr(table.schema)


def test_missing_token_leaves_a_label_out_of_shares_but_not_spend():
    frame = generate_transactions(0, 30)[0]
    actual = to_frame(load_customers(frame, pivot="category", missing=["TOYS"]))
    assert {name for name in actual if name.endswith(" share")} == {"Garden share", "Kitchen share"}
    assert actual.spend.sum() == pytest.approx(frame.sales.sum())


def test_many_products_are_reduced_to_the_planted_sets():
    frame = generate_transactions(0, 400, product_count=1500)[0]
    table = load_customers(frame, pivot="sku")
    (pivot,) = table.schema.rfm_spec.pivots
    assert pivot.is_reduced
    assert len(pivot.share_columns) == 3
    products = frame.drop_duplicates("sku")
    indices = map_share_indices(pivot, products.sku.tolist())
    assert adjusted_rand_score(products.category[indices >= 0], indices[indices >= 0]) > 0.8
    variants = table.purchases.list_label_variants(pivot)
    assert sorted(variants[0]) == sorted(products.sku[indices == 0])


@pytest.mark.parametrize("repeat_count", [1, 4])
def test_products_bought_at_random_give_no_shares(repeat_count):
    frame = generate_transactions(1, 300, product_count=900, loyalty=0)[0]
    frame = pd.concat([frame] * repeat_count)  # Repeated purchases are no evidence of sets.
    table = load_customers(frame, pivot="sku")
    assert not table.schema.rfm_spec.share_columns
    assert DiagnosticCode.PIVOT_UNSTRUCTURED in list_codes(table)


def test_few_purchases_per_customer_are_reported():
    frame = generate_transactions(0, 40, order_count=1)[0]
    assert DiagnosticCode.PIVOT_FEW_PURCHASES in list_codes(load_customers(frame, pivot="category"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per": None, "pivot": "channel"}, "Also pass --per"),
        ({"per": None, "aggregate": {"profit": "sum"}}, "Also pass --per"),
        ({"pivot": "chanel"}, "Did you mean 'channel'"),
        ({"pivot": "who"}, "both --pivot and --per"),
        ({"pivot": "channel", "describe": "channel"}, "both --pivot and --describe"),
        ({"aggregate": {"profit": "median"}}, "not one of sum, mean, count, last"),
        ({"aggregate": {"channel": "sum"}}, "'channel' must contain numbers"),
        ({"aggregate": {"who": "count"}}, "cannot add 'who'"),
        ({"order_column": "rating", "aggregate": {"rating": "sum"}}, "is an id or a date"),
        ({"cost_column": "who"}, "both --per and --cost-column"),
        ({"product_column": "channel"}, "--quantity-column"),
        ({"discount_column": "plan"}, "needs numbers, or yes and no"),
    ],
)
def test_invalid_options_are_rejected(read, options, message):
    with pytest.raises(InputError, match=message):
        read(SMALL_LOG, **{"per": "who", "amount_column": "amount"} | options)
