"""Typed diagnostics on reading, preprocessing and fitting.

Code inspects a diagnostic's fields, never its text. `str(diagnostic)` formats it for the user.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, unique
from typing import NamedTuple

from covey.utils.formatting import format_count, format_list

_MAX_UNMERGED_COLUMNS = 3


class _Message(NamedTuple):
    """A format string over `column`, `count`, `columns`, `items`, `row` and the arguments.

    `{agree:has|have}` selects the form that agrees in number with `count`.
    """

    template: str
    noun: str = "row"  # `items` is the count followed by this noun.


class _NumberAgreement(NamedTuple):
    """Formats as the singular or the plural of a "singular|plural" format specification."""

    item_count: int

    def __format__(self, forms: str) -> str:
        return forms.split("|")[self.item_count != 1]


@unique
class DiagnosticCode(Enum):
    """What a diagnostic reports. The value is its user-facing message."""

    # Reading
    SHEET_SELECTED = _Message("Read the sheet {0!r}, the fullest one. --sheet picks another.")
    ENCODING_DETECTED = _Message("Read the text as {0}. --encoding picks another encoding.")
    NON_TEXT_FILES = _Message("Skipped {items} of other types than text.", "file")
    TITLE_ROWS = _Message("Skipped {items} above the table.", "title row")
    NO_HEADER = _Message("No header row was found, so the columns are named column1, column2, ...")
    SURVEY_EXPORT = _Message("Read as a {0} export, with {items} of headings.")
    UNIT_ROW = _Message("Skipped row {row}, which holds units or more headings.")
    EMPTY_ROWS = _Message("Skipped {items}.", "empty row")
    REPEATED_HEADERS = _Message("Skipped {items} of the header.", "repeat")
    SHORT_ROWS = _Message(
        "{items} had too few cells, first row {row:,}. "
        "{agree:Its|Their} last columns were read as missing."
    )
    FOOTER_ROWS = _Message("Skipped {items} of totals or remarks at the end.")
    TOTAL_ROWS = _Message("Skipped {items} of totals, first row {row:,}.")

    # Type inference
    UNPARSED_NUMBERS = _Message("{items} with no number read as missing (see row {row:,}).", "cell")
    UNPARSED_DATES = _Message("{items} with no date read as missing.", "cell")
    INFINITE_VALUES = _Message("{items} read as missing.", "infinite value")
    CENSORED_VALUES = _Message("{items} like <5 or 5+ read as the number.", "bound")
    MERGED_LABELS = _Message("{items} matched to a label spelled otherwise.", "cell")
    MISSING_LABELS = _Message("{items} of {0!r} read as missing.", "cell")
    UNPARSED_CYCLIC = _Message("{items} with no {0} read as missing.", "cell")
    UNPARSED_VECTORS = _Message(
        "{items} with no vector of {0} numbers read as missing (see row {row:,}).", "cell"
    )
    NONRESPONSE = _Message("{items} such as “Don't know” read as missing.", "answer")
    CHECKBOX_COLUMNS = _Message("Read as checkboxes, in which a blank means no: {columns}.")
    NUMERIC_DATES = _Message("read as dates, written as {0}.")
    MIXED_UNITS = _Message("mixes {0}, taken as they stand.")
    MIXED_UNITS_AS_LABELS = _Message(
        "mixes {0}, so it is read as labels. Convert it to one unit to use it as numbers."
    )
    UNPARSED_AS_LABELS = _Message(
        "read as labels, as {items} {agree:holds|hold} no number (see row {row:,}). "
        "With --kind {column}=number {agree:that is a gap|those are gaps}.",
        "cell",
    )
    SENTINEL_KEPT = _Message(
        "{0} looks like a code for no value. Its {items} {agree:is|are} kept.", "cell"
    )
    SENTINEL_MASKED = _Message(
        "{0} looks like a code for no value. "
        "Its {items} {agree:is|are} read as missing (--keep-sentinels keeps {agree:it|them}).",
        "cell",
    )
    SENTINEL_SUSPECTED = _Message(
        "{items} of {0} taken as real. If that is a code for no value, pass it to --missing.",
        "cell",
    )
    CAPPED_VALUES = _Message(
        "{items} have the top value, {0}, which looks like a cap. They are kept as they are."
    )

    # RFM aggregation
    RFM_SUGGESTED = _Message(
        "This looks like a log, with several rows per {0}. "
        'To group the customers rather than the rows, pass --per "{0}".'
    )
    RFM_AGGREGATED = _Message(
        "Summarised {items} per {0}: recency is days from the last {1} to {2}, "
        "orders counts {3}, and spend sums {4}."
    )
    RFM_AGGREGATED_WITHOUT_SPEND = _Message(
        "Summarised {items} per {0}: recency is days from the last {1} to {2}, "
        "orders counts {3}. No amounts were found for spend."
    )
    RFM_EXTRA_COLUMNS = _Message("Also per {0}: {1}.")
    RFM_LAST_LABEL = _Message(
        'varies within a customer, and its latest value is shown. --pivot "{column}" gives shares.'
    )
    PIVOT_SHARES = _Message("pivoted to {items} of each customer's {0}.", "share")
    PIVOT_REDUCED = _Message(
        "{0} labels were reduced to {items} of labels that the same customers buy. "
        "Each gives a share of {1}, and together they cover {2} of it.",
        "set",
    )
    PIVOT_UNSTRUCTURED = _Message(
        "gives no shares, as its {count:,} labels are bought together no more than by chance. "
        "Pivot a column with fewer labels."
    )
    PURCHASES_SAMPLED = _Message(
        "Pivots were chosen, and usual prices and top purchases measured, on a random sample of "
        "{items}. Shares and totals use all rows.",
        "customer",
    )
    PIVOT_FEW_PURCHASES = _Message(
        "half of the customers have at most {items}, so their shares are often 0% or 100% and can "
        "form groups by chance.",
        "purchase",
    )
    PIVOT_UNSEEN = _Message("{items} with a label that is new left out of the shares.")
    RFM_MERGED_CUSTOMERS = _Message("{items} joined one that differs only in case.", "value")
    RFM_MISSING_CUSTOMER = _Message("{items} with no {0} left out.")
    RFM_AFTER_REFERENCE_DATE = _Message("{items} after {0} left out.")
    RFM_BEFORE_WINDOW = _Message(
        "Scored the last {0} days, the length of the training period: {items} before {1} left out."
    )
    RFM_INACTIVE_CUSTOMERS = _Message(
        "{items} with no transaction in that period left out.", "customer"
    )
    RFM_RETURNS = _Message(
        "{items} of returns {agree:reduces|reduce} spend, "
        "and {agree:counts|count} as neither orders nor visits."
    )
    RFM_MISSING_DATE = _Message("{items} with no date {agree:does|do} not count towards recency.")
    RFM_MISSING_AMOUNT = _Message("{items} with no amount {agree:adds|add} nothing to spend.")
    RFM_RETURNS_ONLY = _Message(
        "{items} only returned goods, and {agree:has|have} no recency.", "customer"
    )

    # Preprocessing
    SKEWED_COLUMNS = _Message("Skewed, so compared on a log scale: {columns}.")
    POOLED_LEVELS = _Message("{count:,} rare categories are pooled into one.")
    MISSING_VALUES = _Message("Rows with gaps are kept. The gaps are in {0}.")
    UNSCALED_METRIC = _Message(
        "The {0} metric compares each row's profile, so numbers are not scaled."
    )
    PARADATA_COLUMNS = _Message(
        "About the response, not answers, so not used: {columns}. --weight NAME=1 uses one."
    )
    ROW_WEIGHT_SUGGESTED = _Message(
        "{0} looks like a sampling weight, so it is not used. "
        'To weigh the rows by it, pass --row-weight "{0}".'
    )
    ONE_HOT_BLOCK = _Message("Mutually exclusive, so counted as one question: {columns}.")
    SHARED_LEVEL = _Message("One label marks the same rows, so it counts once: {columns}.")
    RARE_OPTIONS = _Message("{items} {agree:is|are} too rare to be used.", "option")
    EMBEDDING_METRIC = _Message("holds embeddings, which are compared by the cosine metric.")
    REDUNDANT_COLUMNS = _Message("Near copies share their weight: {columns}.")
    UNRELATED_COLUMNS = _Message(
        "Little related to the other columns, so given less weight: {columns}."
    )
    MASKED_COLUMNS = _Message("Unrelated to the other columns, so not used: {columns}.")
    EMPTY_FEATURE_ROWS = _Message(
        "{items} with no value in any used column {agree:is|are} labelled noise (-1)."
    )

    # Series and locations
    SERIES_SUGGESTED = _Message(
        "The {count:,} columns from {0} to {1} share a scale, and {2} of their variance is each "
        "row's overall level. To group the rows by shape instead, pass --series."
    )
    SERIES_NORMALIZED = _Message(
        "Each row is a series of {count:,} values, from {0} to {1}, compared by shape: its own "
        "level and spread are removed. --no-scale keeps them."
    )
    SERIES_IMPUTED = _Message(
        "The gaps in {items} are estimated from the row's other values and from similar rows."
    )
    SHORT_SERIES = _Message(
        "{items} with fewer than {0} values{1} {agree:has|have} no shape, "
        "and {agree:is|are} labelled noise (-1)."
    )
    RADIUS_UNIT = _Message(
        "--{0} {1} is in {2}: about {3} on the ground. To give a length, write --{0} {3}."
    )
    THINNED_FIT = _Message(
        "Readings close in {0} are near duplicates, so the groups were selected and fitted on "
        "{count:,} readings spread over the period, then given to all."
    )

    # Disclosure
    PSEUDONYMIZED_LABELS = _Message(
        "{items} could be a person's name, so a number is shown instead. "
        "labels.csv has the real cells, and {0} shows them here.",
        "label",
    )
    OMITTED_TERMS = _Message(
        "Key words that could be a person's name are left out. {0} shows them."
    )
    SUPPRESSED_CLUSTERS = _Message(
        "No values are shown for {items} of under {0} rows. --reveal-rows shows them.", "group"
    )

    # Fitting
    NO_DENSITY_SPLIT = _Message(
        "No two dense regions of {0} rows or more part, so all rows are one group."
    )
    DISCONNECTED_GRAPH = _Message(
        "The neighbour graph falls into more parts than groups. "
        "Each smaller part joined the group nearest to it."
    )
    EIGENSOLVER_NOT_CONVERGED = _Message(
        "The eigenvectors did not fully settle, so the groups are approximate."
    )
    APPROXIMATE_NEIGHBORS = _Message(
        "The search for each row's nearest rows was approximate, and found about {0} of them."
    )
    REDUCED_DIMENSIONS = _Message("Rows were compared on their first {count} principal components.")
    PROVEN_OPTIMAL = _Message("Proven optimal: no partition costs less than {0}.")
    NOT_PROVEN_OPTIMAL = _Message(
        "Not proven optimal: the best partition found costs {0}, and none costs less than {1}."
    )
    K_SELECTED_BY_ICL = _Message("The number of groups was chosen by ICL.")
    EMPTY_COMPONENTS = _Message(
        "Only {count} of the mixture's {0} groups are the likeliest for any row."
    )
    POWER_TRANSFORM = _Message(
        "The mixture models {count} of the number columns on a power scale, "
        "which fits their skew within the groups."
    )
    EM_NOT_CONVERGED = _Message("The mixture was still improving slowly after {count} rounds.")

    # Constraints
    OUTCOME_COLUMN = _Message(
        "looks like an outcome, so it describes the groups and does not shape them. "
        "To cluster on it, pass {0}."
    )
    EVEN_TOTALS = _Message("each group has {0} to {1} of the total.")
    UNEVEN_TOTALS = _Message(
        "the groups have {0} to {1} of the total. Other constraints, or rows that cannot be "
        "divided, prevent a more even split."
    )
    PARTED_DUPLICATES = _Message(
        "The constraints put {items} in another group than an identical row. "
        "The model gives identical rows one label."
    )
    JOINED_ISLANDS = _Message(
        "{items} joined the district of the nearest location across the gap.", "island"
    )
    MISSING_LOCATIONS = _Message(
        "{items} with no location {agree:is|are} in no district, and labelled noise (-1)."
    )
    NEW_CLUSTERS = _Message("{items} {agree:matches|match} no known label.", "group")
    WITHHELD_KNOWN_LABELS = _Message(
        "{items} could be a person's name, so {agree:it names|they name} no group. {0} shows "
        "{agree:it|them}.",
        "label",
    )

    # Fitting on a sample
    SAMPLED_FIT = _Message(
        "The groups were fitted to a sample of {count:,} rows, then given to all."
    )
    SAMPLED_MIXTURE = _Message(
        "The mixture was fitted to a sample of {count:,} rows, then labelled every row."
    )
    SAMPLED_MIXTURE_INIT = _Message(
        "The mixture's start was chosen on a sample of {count:,} rows, then fitted to every row."
    )
    SAMPLED_ICL = _Message("The number of groups was chosen by ICL on a sample of {count:,} rows.")
    SAMPLED_MEDOIDS = _Message(
        "Medoids were sought among a sample of the rows, and judged on all of them."
    )
    SAMPLED_PEAKS = _Message("The peaks were found on a sample of {count:,} rows.")
    SAMPLED_BANDWIDTH = _Message("The bandwidth was estimated on a sample of {count:,} rows.")
    PROJECTED_MODES = _Message(
        "Peaks were sought along the {count} strongest of the data's directions, because noise in "
        "the others hides them."
    )
    SAMPLED_SEEDS = _Message("Peaks were sought from a sample of {count} rows.")

    # Out-of-core tables
    OUT_OF_CORE_SAMPLE_FIT = _Message(
        "The groups were fitted to a sample of {count:,} rows, and every other row was assigned."
    )
    REFIT_CONVERGED = _Message("The groups were then fitted to all {0} rows in {items}.", "round")
    REFIT_NOT_CONVERGED = _Message(
        "The groups were then fitted to all {0} rows in {items}, and were still moving slowly.",
        "round",
    )
    OUT_OF_CORE_CLUSTERING = _Message(
        "The table was read in pieces. A sample of {count:,} of its {0} rows gave the columns' "
        "kinds and scales, the method, k, the verdict, stability, the rules, and the typical and "
        "unusual rows listed. Sizes, gaps and profiles are of all rows, with close estimates for "
        "quantiles."
    )
    UNSAMPLED_LABELS = _Message("{items} with a label too rare to be in the sample.")
    SAMPLED_DRIFT = _Message("Drift was judged on a sample of {count:,} rows.")


# Codes whose counts are summed over the chunks of a table.
_ADDITIVE_CODES = frozenset(
    {
        DiagnosticCode.TITLE_ROWS,
        DiagnosticCode.EMPTY_ROWS,
        DiagnosticCode.EMPTY_FEATURE_ROWS,
        DiagnosticCode.SHORT_SERIES,
        DiagnosticCode.REPEATED_HEADERS,
        DiagnosticCode.SHORT_ROWS,
        DiagnosticCode.FOOTER_ROWS,
        DiagnosticCode.TOTAL_ROWS,
        DiagnosticCode.UNPARSED_NUMBERS,
        DiagnosticCode.UNPARSED_DATES,
        DiagnosticCode.UNPARSED_CYCLIC,
        DiagnosticCode.UNPARSED_VECTORS,
        DiagnosticCode.NONRESPONSE,
        DiagnosticCode.INFINITE_VALUES,
        DiagnosticCode.CENSORED_VALUES,
        DiagnosticCode.MERGED_LABELS,
        DiagnosticCode.MISSING_LABELS,
        DiagnosticCode.SENTINEL_SUSPECTED,
        DiagnosticCode.CAPPED_VALUES,
    }
)

# Codes that report fitting on a sample, and are obsolete after a refit on all rows.
SAMPLED_FIT_CODES = frozenset(
    {
        DiagnosticCode.SAMPLED_FIT,
        DiagnosticCode.SAMPLED_MIXTURE,
        DiagnosticCode.SAMPLED_MIXTURE_INIT,
        DiagnosticCode.SAMPLED_ICL,
        DiagnosticCode.SAMPLED_MEDOIDS,
        DiagnosticCode.SAMPLED_PEAKS,
        DiagnosticCode.SAMPLED_BANDWIDTH,
        DiagnosticCode.SAMPLED_SEEDS,
        DiagnosticCode.THINNED_FIT,
        DiagnosticCode.OUT_OF_CORE_SAMPLE_FIT,
    }
)


@dataclass(frozen=True)
class Diagnostic:
    """One event to report to the user."""

    code: DiagnosticCode
    column: str | None = None  # Prefixes the message.
    count: int = 0
    first_row: int = 0  # 1-based row number of an example, or 0.
    arguments: tuple[str, ...] = ()  # May quote cell values.
    other_columns: tuple[str, ...] = ()  # Columns with an equivalent diagnostic.
    listed_columns: tuple[str, ...] = ()  # The `columns` of the message.
    is_from_sample: bool = False  # The numbers describe a sample, not the full table.

    @property
    def has_numbers(self) -> bool:
        """Whether the diagnostic states a count or a row number."""
        return bool(self.count or self.first_row)

    def __str__(self) -> str:
        template, noun = self.code.value
        text = template.format(
            *self.arguments,
            column=self.column,
            columns=format_list(self.listed_columns),
            count=self.count,
            agree=_NumberAgreement(self.count),
            items=format_count(self.count, noun),
            row=self.first_row,
        )
        if self.column is not None:
            text = f"{self.column}: {text}"
        if self.other_columns:
            text += f" The same goes for {format_list(self.other_columns)}."
        return f"In the sample: {text}" if self.is_from_sample else text


@dataclass(frozen=True)
class DiagnosticSet:
    """Diagnostics accumulated over chunks. `+` sums additive counts and keeps the first row."""

    _by_key: dict[Diagnostic, Diagnostic] = field(default_factory=dict)

    @classmethod
    def from_diagnostics(cls, diagnostics: Iterable[Diagnostic]) -> DiagnosticSet:
        """Collect the diagnostics of one chunk."""
        return cls({_get_merge_key(diagnostic): diagnostic for diagnostic in diagnostics})

    def __add__(self, other: DiagnosticSet) -> DiagnosticSet:
        by_key = dict(self._by_key)
        for key, diagnostic in other._by_key.items():
            if key not in by_key:
                by_key[key] = diagnostic
            elif diagnostic.code in _ADDITIVE_CODES:
                by_key[key] = replace(by_key[key], count=by_key[key].count + diagnostic.count)
        return DiagnosticSet(by_key)

    def __contains__(self, diagnostic: Diagnostic) -> bool:
        return _get_merge_key(diagnostic) in self._by_key

    def __iter__(self) -> Iterator[Diagnostic]:
        return iter(self._by_key.values())


def merge_across_columns(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Merge diagnostics that have the same code and arguments, if many columns have them."""
    by_topic = defaultdict(list)
    for diagnostic in diagnostics:
        # This message suggests an option that is specific to its column, so it is never merged.
        column = diagnostic.column if diagnostic.code is DiagnosticCode.UNPARSED_AS_LABELS else None
        by_topic[diagnostic.code, diagnostic.arguments, column].append(diagnostic)
    merged = []
    for first, *others in by_topic.values():
        if len(others) < _MAX_UNMERGED_COLUMNS:
            merged += [first, *others]
        else:
            other_columns = tuple(str(other.column) for other in others)
            merged.append(replace(first, other_columns=other_columns))
    return merged


def _get_merge_key(diagnostic: Diagnostic) -> Diagnostic:
    if diagnostic.code in _ADDITIVE_CODES:
        return replace(diagnostic, count=0, first_row=0)
    return diagnostic
