"""The pandas and scikit-learn baseline: python pandas_script.py FILE OUT [K]."""

import sys

import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import StandardScaler

table = pd.read_csv(sys.argv[1])
columns = pd.get_dummies(table.drop(columns=["customer_id", "churned"]))
points = StandardScaler().fit_transform(columns.fillna(columns.median()))
ks = [int(sys.argv[3])] if len(sys.argv) > 3 else range(2, 11)
runs = [KMeans(k, n_init=10, random_state=0).fit_predict(points) for k in ks]
scores = [silhouette_score(points, run, sample_size=10_000, random_state=0) for run in runs]
table["cluster"] = runs[scores.index(max(scores))]
table.to_csv(sys.argv[2], index=False)
