"""One module per family of methods, each with a list of `CASES`."""
