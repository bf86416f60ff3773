import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from covey.io.options import TableOptions
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table

# File name -> (row count, column count, types of selected columns).
TABLES = {
    "AirQualityUCI.csv": (9357, 15, {"Date": "date", "AH": "number"}),
    "CDNOW_sample.txt": (6919, 5, {"column1": "id", "column3": "date"}),
    "EastWestAirlines.xlsx": (3999, 12, {"ID#": "id", "Award?": "category"}),
    "Khan_xtrain.csv": (63, 2308, {"V2308": "number"}),
    "Khan_ytrain.csv": (63, 1, {}),
    "ag_news_test.csv": (7599, 3, {"column2": "text", "column3": "text"}),
    "bank-additional.csv": (4119, 21, {"cons.price.idx": "number"}),
    "california_housing.csv": (20640, 10, {"latitude": "location"}),
    "earthquakes_1965_2016.csv": (23412, 21, {"Date": "date", "Longitude": "location"}),
    "hcvdat0.csv": (615, 14, {"column1": "id"}),
    "house-votes-84.data": (435, 17, {"column1": "category"}),
    "mall_customers.csv": (200, 5, {"CustomerID": "id"}),
    "marketing_campaign.csv": (
        2240,
        29,
        {"ID": "id", "Z_Revenue": "constant", "Dt_Customer": "date"},
    ),
    "mushroom.data": (8124, 23, {"veil-type": "constant"}),
    "occupancy_datatraining.txt": (8143, 8, {"column1": "id", "date": "date"}),
    "online_retail_slice.csv": (31325, 8, {"InvoiceNo": "id", "Quantity": "number"}),
    "penguins.csv": (344, 8, {"sex": "category"}),
    "penguins_raw.csv": (344, 17, {"Comments": "text", "Individual ID": "id"}),
    "processed.cleveland.data": (303, 14, {"(ca)": "number"}),
    "superstore_cp1252.csv": (9994, 21, {"Postal Code": "id", "Customer Name": "id"}),
    "telco_churn.csv": (7043, 21, {"customerID": "id", "TotalCharges": "number"}),
    "wdbc.csv": (569, 32, {"id": "id"}),
    "wholesale_customers.csv": (440, 8, {"Channel": "category", "Region": "category"}),
    "world_bank_gdp.csv": (264, 61, {"Country Name": "id", "2010": "number"}),
    "zoo.data": (101, 18, {"column1": "id"}),
}


@pytest.fixture
def table_loader(shared_data):
    return lambda name, **options: load_table(
        shared_data / "tables" / name, TableOptions(**options)
    )


@pytest.mark.parametrize("name", TABLES)
def test_shape_and_column_types_match_expected(table_loader, name):
    row_count, column_count, column_types = TABLES[name]
    table = table_loader(name)
    assert (len(table), len(table.columns)) == (row_count, column_count)
    assert {column: table.columns[column].column_type for column in column_types} == column_types


def test_missing_values_sentinels_and_caps_are_detected(table_loader):
    assert table_loader("telco_churn.csv").columns["TotalCharges"].missing_count == 11
    assert table_loader("earthquakes_1965_2016.csv").columns["Date"].missing_count == 0
    air = table_loader("AirQualityUCI.csv").columns
    assert air["AH"].values[0] == 0.7578 and np.nanmin(air["T"].values) == -1.9
    assert any(
        "pdays: 999" in str(diagnostic)
        for diagnostic in table_loader("bank-additional.csv").diagnostics
    )
    assert any(
        "500001" in str(diagnostic)
        for diagnostic in table_loader("california_housing.csv").diagnostics
    )


def test_mall_customers_are_not_split_by_gender(table_loader):
    table = table_loader("mall_customers.csv")
    clusters = KMeans(2, n_init=5, random_state=0).fit_predict(
        preprocess_table(table).features.embedded
    )
    assert adjusted_rand_score(table.columns["Genre"].values, clusters) < 0.05


def test_retail_transactions_aggregate_to_expected_rfm(table_loader):
    table = table_loader("online_retail_slice.csv", per="CustomerID")
    ids, *measures = (table.columns[name] for name in ("CustomerID", "recency", "orders", "spend"))
    rfm_by_customer = dict(
        zip(
            ids.get_texts(),
            zip(*(measure.values for measure in measures), strict=True),
            strict=True,
        )
    )
    assert len(rfm_by_customer) == 380 and table.columns["recency"].missing_count == 3
    assert rfm_by_customer["12744"] == (51, 7, 9120.39) and rfm_by_customer["17340"] == (
        29,
        11,
        11891.18,
    )
    assert any("3,100 rows" in str(diagnostic) for diagnostic in table.diagnostics)
