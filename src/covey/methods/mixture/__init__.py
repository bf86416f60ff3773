"""Mixture models over numeric, count and categorical columns, fitted by one EM loop."""
