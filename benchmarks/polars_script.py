"""The Polars and scikit-learn baseline: python polars_script.py FILE OUT K."""

import sys

import polars as pl
from sklearn.cluster import KMeans

table = pl.read_csv(sys.argv[1])
columns = table.drop("customer_id", "churned").to_dummies(pl.selectors.string()).cast(pl.Float32)
columns = columns.fill_null(strategy="mean")
points = columns.select((pl.all() - pl.all().mean()) / pl.all().std()).to_numpy(order="c")
labels = KMeans(int(sys.argv[3]), n_init=1, random_state=0).fit_predict(points)
table.with_columns(cluster=labels).write_csv(sys.argv[2])
