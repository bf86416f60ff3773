import numpy as np
import pytest

from covey.errors import InputError
from covey.io.options import TableOptions
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table

TRANSACTIONS = """InvoiceNo,InvoiceDate,Quantity,UnitPrice,CustomerID,Country
1,2024-01-01 09:00,2,5.00,17.0,UK
1,2024-01-01 09:00,1,2.50,17,UK
2,2024-01-10 23:00,1,10.00,17,FR
C3,2024-01-20 10:00,-1,5.00,17,FR
4,2024-01-05 10:00,2,1.25,9,DE
C5,2024-01-06 10:00,-2,3.00,4,DE
6,2024-01-31 08:00,1,1.00,,UK
"""


def stack_measures(table):
    return np.column_stack([table.columns[name].values for name in ("recency", "orders", "spend")])


def test_returns_reduce_spend_and_are_not_orders(read):
    table = read(TRANSACTIONS, per="customerid", describe=("Country",))
    assert table.columns["CustomerID"].get_texts() == ["17", "9", "4"]
    np.testing.assert_equal(stack_measures(table), [[21, 2, 17.5], [26, 1, 2.5], [np.nan, 0, -6]])
    assert table.columns["Country"].get_texts() == ["FR", "DE", "DE"]
    assert "1 row with no CustomerID left out." in map(str, table.diagnostics)
    prepared = preprocess_table(table, TableOptions(describe=("Country",)))
    assert prepared.number_sources == ("recency", "orders", "spend", "basket_size", "average_price")


def test_reference_date_excludes_later_transactions(read):
    table = read(TRANSACTIONS, per="CustomerID", reference_date="2024-01-05")
    np.testing.assert_equal(stack_measures(table), [[4, 1, 12.5], [0, 1, 2.5]])


def test_ambiguous_columns_require_options(read):
    transactions = "who,a,b,x,y\nk,2024-01-01,2024-02-01,1.5,2.5\nk,2024-01-03,2024-02-02,2.5,4.5\n"
    with pytest.raises(InputError, match="--date-column"):
        read(transactions, per="who")
    with pytest.raises(InputError, match="--amount-column"):
        read(transactions, per="who", date_column="a")
    table = read(transactions, per="who", date_column="a", amount_column="y")
    np.testing.assert_equal(stack_measures(table), [[0, 2, 7]])


def test_transaction_table_gets_per_hint(read):
    assert any(
        '--per "CustomerID"' in str(diagnostic) for diagnostic in read(TRANSACTIONS).diagnostics
    )
    assert not read("customer_id,day\n5,2024-01-01\n9,2024-01-02\n7,2024-01-09\n").diagnostics


def test_model_requires_period_of_similar_length(read):
    trained = preprocess_table(read(TRANSACTIONS, per="CustomerID"))
    schema = trained.preprocessor.schema
    features = trained.preprocessor.transform(read(TRANSACTIONS, schema=schema))
    np.testing.assert_array_equal(features.embedded, trained.features.embedded)
    short_period = "".join(TRANSACTIONS.splitlines(keepends=True)[:3])
    with pytest.raises(InputError, match="--allow-short-log"):
        read(short_period, schema=schema)
    np.testing.assert_equal(
        stack_measures(read(short_period, schema=schema, allow_short_log=True)), [[0, 1, 12.5]]
    )


def test_invalid_row_weight_error_names_column():
    transactions = {
        "who": [*"aabbc"],
        "day": ["2024-01-05"] * 4 + ["2024-02-01"],
        "amount": [5, 2, 1, -9, 3],
    }
    options = TableOptions(per="who", row_weight="spend")
    with pytest.raises(InputError, match="'spend', per who, is below 0 in 1 row"):
        preprocess_table(load_table(transactions, options), options)
