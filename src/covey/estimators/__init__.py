"""Estimators with the scikit-learn API, one public class in each module."""
