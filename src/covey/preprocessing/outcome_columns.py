"""Detection of the columns that hold an outcome, which clusters should explain and not restate."""

import numpy as np

from covey.io.text_normalization import tokenize_name
from covey.table.schema import Column, Table

_OUTCOME_WORDS = {
    *("target", "outcome", "diagnosis", "churn", "churned", "attrition", "exited", "survived"),
    *("defaulted", "converted", "fraud", "fraudulent", "readmitted"),
}
# These can also be ordinary attributes, as a passenger's class is.
_AMBIGUOUS_WORDS = {"class", "label", "response", "y"}
_CONTINUOUS_WORDS = {"target", "outcome"}
_QUALIFIERS = {
    *("is", "has", "was", "did", "flag", "yn", "true", "actual", "final", "status", "value"),
    *("variable", "var", "customer", "patient", "label", "class"),
}
_SERVICE_CLASS_WORDS = {
    *("first", "second", "third", "standard", "economy", "eco", "business", "premium"),
    *("upper", "middle", "lower", "working"),
}
_MAX_CLASS_COUNT = 100


def find_outcome_columns(table: Table) -> list[str]:
    """Return the columns whose name and values are those of an outcome.

    An ambiguous name counts only if no other column is clearly the outcome.
    """
    clear, ambiguous = [], []
    for name, column in table.columns.items():
        words = set(tokenize_name(name))
        subject = words - _QUALIFIERS or words & _AMBIGUOUS_WORDS
        if subject and subject <= _OUTCOME_WORDS:
            if _has_classes(column) or subject <= _CONTINUOUS_WORDS:
                clear.append(name)
        elif subject and subject <= _AMBIGUOUS_WORDS and _is_ambiguous_outcome(column, subject):
            ambiguous.append(name)
    return clear or ambiguous


def _has_classes(column: Column) -> bool:
    """Test for labels, or for a few integer codes that each occur in several rows."""
    if column.column_type != "number":
        return column.column_type in ("category", "ordinal")
    values = np.unique(column.values[~np.isnan(column.values)])
    return len(values) <= min(_MAX_CLASS_COUNT, len(column.values) // 3) and not (values % 1).any()


def _is_ambiguous_outcome(column: Column, words: set[str]) -> bool:
    if not _has_classes(column):
        return False
    if words & {"y", "response"}:  # Not a coordinate, or an answer on a scale.
        is_number = column.column_type == "number"
        return set(np.unique(column.values)) <= {0, 1} if is_number else len(column.levels) == 2
    service_count = sum(
        not _SERVICE_CLASS_WORDS.isdisjoint(tokenize_name(level)) for level in column.levels
    )
    return 2 * service_count <= len(column.levels)
