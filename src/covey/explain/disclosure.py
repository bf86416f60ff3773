"""What the outputs may show of clusters, labels and diagnostics, given that they get forwarded."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from covey.compute.arrays import Bools
from covey.explain.profiles import CategoricalProfile, Profile
from covey.table.disclosure.labels import find_disclosable_labels
from covey.table.schema import Column
from covey.utils.diagnostics import Diagnostic

MIN_DISCLOSED_ROWS = 5
_MAX_EXAMPLE_ROWS = 19  # A table this small is a worked example, whose clusters may all be smaller.
_COORDINATE_PATTERN = re.compile(r"-?\d+\.\d{2,}")


def get_min_disclosed_size(row_count: int) -> int:
    """Return the fewest rows whose values may be shown together, in a table of `row_count` rows."""
    return MIN_DISCLOSED_ROWS if row_count > _MAX_EXAMPLE_ROWS else 2


def pseudonymize_levels(profile: Profile) -> Profile:
    """Give each level that may be a person's name a pseudonym.

    Those levels follow the others by descending frequency, which hides their alphabetical order.
    """
    if not isinstance(profile, CategoricalProfile) or profile.column_type == "ordinal":
        return profile
    statistics, named_count = profile.statistics, profile.named_level_count
    is_disclosable = find_disclosable_labels(profile.column, statistics.levels[:named_count])
    if all(is_disclosable):
        return profile
    keys = np.where(is_disclosable, -np.inf, -statistics.level_weights[-1, :named_count])
    order = np.r_[np.argsort(keys, kind="stable"), named_count : len(statistics.levels)]
    indices = range(sum(is_disclosable), named_count)
    return replace(
        profile,
        code_to_level=np.append(np.argsort(order), -1)[profile.code_to_level],
        statistics=statistics._replace(
            levels=tuple(statistics.levels[index] for index in order),
            level_weights=statistics.level_weights[:, order],
        ),
        pseudonyms={index: f"{profile.column} #{rank}" for rank, index in enumerate(indices, 1)},
    )


def suppress_sparse_statistics(profile: Profile, min_size: int, is_suppressed: Bools) -> Profile:
    """Withhold the displayed statistics that describe fewer than `min_size` observed values.

    The clusters that `is_suppressed` are withheld as a whole, elsewhere.
    """
    counts = profile.statistics.observed_counts
    if counts.min() >= min_size:
        return profile
    is_sparse = (counts > 0) & (counts < min_size) & ~np.append(is_suppressed, False)
    return replace(profile, is_sparse=is_sparse) if is_sparse.any() else profile


def quotes_withheld_text(
    name: str, profiles: Iterable[Profile], withheld_terms: Collection[str]
) -> bool:
    """Return whether a cluster name from an earlier run quotes a label or term that is withheld.

    A pseudonym counts too, since its number may now stand for someone else.
    """
    phrases = name.split(", ")
    prefixes = tuple(phrase[:-1] for phrase in phrases if phrase.endswith("…"))
    for profile in profiles:
        if isinstance(profile, CategoricalProfile) and profile.pseudonyms:
            labels = [profile.statistics.levels[index] for index in profile.pseudonyms]
            if f"{profile.column} #" in name or any(
                re.search(rf"(?:^| ){re.escape(label)}(?:,|$)", name) or label.startswith(prefixes)
                for label in labels
            ):
                return True
    return any(word in withheld_terms for word in re.split(r"[\s,-]+", name.casefold()))


def redact_diagnostics(
    diagnostics: Iterable[Diagnostic],
    columns: Mapping[str, Column],
    omitted_columns: Collection[str] = (),
) -> list[Diagnostic]:
    """Mask the coordinates that `diagnostics` quote, and drop those on `omitted_columns`.

    A merged diagnostic is redacted for each of its columns.
    """
    redacted = []
    for diagnostic in diagnostics:
        if diagnostic.column is None:
            redacted.append(diagnostic)
            continue
        all_names = (diagnostic.column, *diagnostic.other_columns)
        if not (names := [name for name in all_names if name not in omitted_columns]):
            continue
        if names[0] != diagnostic.column and (diagnostic.count or diagnostic.first_row):
            continue  # The count and the row are those of the omitted column.
        arguments = diagnostic.arguments
        if any(name in columns and columns[name].column_type == "location" for name in names):
            arguments = tuple(_COORDINATE_PATTERN.sub("a coordinate", text) for text in arguments)
        redacted.append(
            replace(
                diagnostic, column=names[0], other_columns=tuple(names[1:]), arguments=arguments
            )
        )
    return redacted
