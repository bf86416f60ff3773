"""Cluster explanations: profiles, names, surrogate-tree rules, outlier scores and drift."""
