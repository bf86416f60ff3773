"""Base classes and input validation shared by the estimators."""
