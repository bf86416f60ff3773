"""The documents behind the clusters, and the title of a typical one in each cluster."""

import re
from typing import TYPE_CHECKING

from covey.explain.headings import truncate_words
from covey.io.text_normalization import has_any_word
from covey.preprocessing.bylines import remove_bylines
from covey.preprocessing.text_lsa import clean_document
from covey.table.schema import Column

if TYPE_CHECKING:
    from covey.explain.description import ClusterDescription

_MAX_TITLE_LENGTH, _MIN_TITLE_WORDS, _MAX_CANDIDATES = 90, 3, 40


def find_document_columns(description: ClusterDescription) -> list[Column]:
    """Return the text columns that were clustered, or those beside a clustered embedding."""
    run, columns = description.run, description.run.table.columns
    if encoder := description.text_encoder:
        return [columns[name] for name in encoder.columns]
    usages = run.column_usage
    if not any(usage.used and usage.kind == "vector" for usage in usages.values()):
        return []
    return [
        column
        for name, column in columns.items()
        if column.column_type == "text"
        and column.mean_word_count >= 2
        and name not in run.config.table.ignore
    ]


def read_documents(
    description: ClusterDescription, columns: list[Column], rows: list[int]
) -> list[str]:
    """Return the text of each of `rows`, without the bylines that the encoder ignores."""
    texts = [column.get_texts() for column in columns]
    documents = ["\n".join(cells[row] for cells in texts).strip() for row in rows]
    encoder = description.text_encoder
    return (
        list(map(remove_bylines, documents)) if encoder and encoder.ignores_bylines else documents
    )


def find_typical_titles(description: ClusterDescription) -> list[str]:
    """Return the first line of a central document of each cluster, or [] if there is no text.

    These are cells of single rows, so an output that gets forwarded must not have them unasked.
    """
    if not (columns := find_document_columns(description)):
        return []
    title_column = min(
        columns,
        key=lambda c: (not has_any_word(c.name, "title headline subject"), c.mean_word_count),
    )
    rows_by_cluster = [r[:_MAX_CANDIDATES].tolist() for r in description.dispersion.central_rows]
    all_rows = [row for rows in rows_by_cluster for row in rows]
    documents = dict(
        zip(all_rows, read_documents(description, [title_column], all_rows), strict=True)
    )
    titles, withheld = [], description.key_terms.withheld
    for index, rows in enumerate(rows_by_cluster):
        terms = [term.casefold() for term in description.key_terms.by_cluster[index][:3]]
        candidates = [_extract_title(documents[row]) for row in rows]
        # The most central title that is informative, names nobody, has a key term, and fits.
        title = max(
            candidates,
            key=lambda title: (
                len(title.split()) >= _MIN_TITLE_WORDS,
                withheld.isdisjoint(re.findall(r"\w+", title.casefold())),
                any(term in title.casefold() for term in terms),
                not title.endswith("…"),
            ),
            default="",
        )
        titles.append("" if description.is_suppressed[index] else title)
    return titles


def _extract_title(document: str) -> str:
    # Feeds often lose the ampersand of an entity, as in "it #39;s".
    text = re.sub(r" (#\d{2,4};)", r"&\1", document[:1000])
    first_line = clean_document(text).strip().partition("\n")[0]
    return truncate_words(re.sub(r"\s+", " ", first_line), _MAX_TITLE_LENGTH)
