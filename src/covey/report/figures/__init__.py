"""Plotly figures as dictionaries, so that writing a report does not import Plotly."""
