"""The components of a vector column as numeric columns, named like `embedding[17]`."""

import re

from covey.table.schema import Column, ParseSpec

_COMPONENT_NAME = re.compile(r"(.+)\[([1-9]\d*)\]", re.DOTALL)


class ColumnsWithComponents(dict[str, Column]):
    """A table's columns. Indexing also resolves a component's name, which iteration omits."""

    def __missing__(self, name: str) -> Column:
        match = _COMPONENT_NAME.fullmatch(name)
        vector = self.get(match[1]) if match else None
        if not (match and vector and int(match[2]) <= vector.parse_spec.vector_length):
            raise KeyError(name)
        return extract_component(vector, int(match[2]) - 1)


def get_vector_name(component_name: str) -> str:
    return component_name.rpartition("[")[0]


def extract_component(vector: Column, index: int) -> Column:
    """Return the component at the 0-based `index`. Its name counts from 1, as SQL does."""
    length = vector.parse_spec.vector_length
    spec = ParseSpec(f"{vector.name}[{index + 1}]", "number", "number", vector_length=length)
    return Column(spec, vector.data[:, index], vector.missing_count, vector.get_texts)
