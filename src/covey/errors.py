"""Exceptions for invalid user input."""


class InputError(ValueError):
    """Invalid data or options. The message states the cause and how to correct it.

    Examples
    --------
    >>> import covey
    >>> try:
    ...     covey.cluster({"x": [1.5, 2.5, 4.0]}, columns=["y"])
    ... except covey.InputError as error:
    ...     print("'y'" in str(error))
    True
    """


class MissingColumnError(InputError):
    """The table lacks a column that an option or a model requires."""


class UneditableRunError(InputError):
    """A run directory lacks a file that editing requires, or one of its files was modified."""


class UnsupportedSqlError(InputError):
    """SQL cannot express a model's preprocessing or predictor."""
