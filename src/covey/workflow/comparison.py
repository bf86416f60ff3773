"""`covey.compare_clusterings`: several values of k, or several methods, on one table."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from covey.errors import InputError
from covey.explain.comparison_summary import (
    CandidateSequence,
    ComparisonSummary,
    SkippedCandidate,
    build_comparison_summary,
)
from covey.explain.run_config import RunConfig
from covey.io.atomic_write import replace_atomically, validate_inputs_not_overwritten
from covey.methods.registry import MethodOptions, get_method
from covey.utils.formatting import format_list
from covey.workflow.naming import find_candidate
from covey.workflow.result import Clustering
from covey.workflow.run import PreparedInput, prepare_input

DEFAULT_K_RANGE = range(3, 9)
_MAX_CANDIDATES = 40
_UNSUPPORTED_OPTIONS = ("height", "start", "trace")  # Each belongs to a single fit.


class Comparison:
    """Candidate clusterings of one table, as returned by `covey.compare_clusterings`.

    Attributes
    ----------
    candidates : list of Clustering
        One full result per method and k, by method and then by ascending k.
    default : Clustering
        The candidate that `covey.cluster` selects for the first method and the range of k.

    Examples
    --------
    >>> import covey
    >>> table = {"x": [1.5, 2.5, 40.5, 41.5, 90.5, 91.5]}
    >>> comparison = covey.compare_clusterings(table, k=range(2, 4), method="kmeans")
    >>> [candidate.k for candidate in comparison.candidates]
    [2, 3]
    """

    def __init__(
        self,
        by_method: dict[str, list[Clustering]],
        default: Clustering,
        skipped: list[SkippedCandidate],
        source: object,
    ) -> None:
        self.candidates = [result for results in by_method.values() for result in results]
        self.default = default
        self._by_method, self._skipped, self._source = by_method, skipped, source

    def __repr__(self) -> str:
        return "\n".join(
            f"{item['label']:>14}  {item['verdict']:11}  stability {item['stability'] or 0:.2f}  "
            f"sizes {format_list((str(group['size']) for group in item['groups']), 12)}"
            for item in self.summary()["candidates"]
        )

    def select(self, candidate: int | str) -> Clustering:
        """Return one candidate. It is already fitted.

        Parameters
        ----------
        candidate : int or str
            Its number of clusters, or its method and that number, as in "ward:5".

        Returns
        -------
        Clustering
            The candidate.

        Examples
        --------
        >>> import covey
        >>> table = {"x": [1.5, 2.5, 40.5, 41.5, 90.5, 91.5]}
        >>> covey.compare_clusterings(table, range(2, 4), "kmeans").select(3).labels.tolist()
        [0, 0, 1, 1, 2, 2]
        """
        keys = [(result.method, result.k) for result in self.candidates]
        return self.candidates[find_candidate(candidate, keys)]

    def summary(self) -> ComparisonSummary:
        """Summarize the candidates, and the flow of rows from each to the next.

        Returns
        -------
        dict
            The content of compare.json.

        Examples
        --------
        >>> import covey
        >>> table = {"x": [1.5, 2.5, 40.5, 41.5, 90.5, 91.5]}
        >>> summary = covey.compare_clusterings(table, range(2, 4), "kmeans").summary()
        >>> [candidate["label"] for candidate in summary["candidates"]]
        ['kmeans:2', 'kmeans:3']
        """
        sequences = [
            CandidateSequence(method, [result.explanation for result in results])
            for method, results in self._by_method.items()
        ]
        return build_comparison_summary(sequences, self.default.explanation, self._skipped)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the comparison page, with its flow diagram, as one self-contained HTML file.

        Parameters
        ----------
        path : path-like
            The file to write. It must not be the input file.

        Examples
        --------
        >>> import covey
        >>> table = {"x": [1.5, 2.5, 40.5, 41.5, 90.5, 91.5]}
        >>> covey.compare_clusterings(table, range(2, 4), "kmeans").report("compare.html")
        """
        validate_inputs_not_overwritten([Path(path)], [self._source])
        with replace_atomically(path) as temp_path:
            temp_path.write_bytes(self._render_page(self.summary()))

    def write(
        self, folder: str | os.PathLike[str], *, overwrite: bool = False, format: str | None = None
    ) -> ComparisonSummary:
        """Write the run of the default candidate, compare.html and compare.json, atomically.

        `covey.load_result(folder, candidate)` then returns any candidate without refitting.

        Parameters
        ----------
        folder : path-like
            The output directory. It is created if it does not exist.
        overwrite : bool, default=False
            Whether to replace an earlier run in `folder`. An input is never replaced.
        format : {"csv", "parquet", "xlsx"}, optional
            The format of the labels file.

        Returns
        -------
        dict
            The content of compare.json.

        Examples
        --------
        >>> import covey
        >>> table = {"x": [1.5, 2.5, 40.5, 41.5, 90.5, 91.5]}
        >>> _ = covey.compare_clusterings(table, range(2, 4), "kmeans").write("compared")
        >>> covey.load_result("compared", candidate=2).k
        2
        """
        summary = self.summary()
        files = {
            "compare.html": self._render_page(summary),
            "compare.json": json.dumps(summary, indent=1).encode(),
        }
        result = self.default._attach_comparison(self.candidates, files)
        result.write(folder, overwrite=overwrite, format=format)
        return summary

    def _render_page(self, summary: ComparisonSummary) -> bytes:
        from covey.report.comparison import render_comparison

        source_name = self.default.explanation.run.source_name
        return render_comparison(summary, source_name).encode(errors="replace")


def compare_clusterings(
    data: object,
    k: int | range | str | None = None,
    method: str | Sequence[str] | None = None,
    *,
    keep_rows: bool = False,
    memory: int | str | None = None,
    dask: str | None = None,
    **options: Any,
) -> Comparison:
    """Cluster a table with each k and each method, reading and preprocessing it only once.

    Parameters
    ----------
    data : path-like, data frame, array-like, dict of columns or list of str
        The table, as for `covey.cluster`.
    k : int, range or str, default=range(3, 9)
        The numbers of clusters, as in `range(3, 9)` or "3-8".
    method : str or list of str, default="auto"
        The methods. "auto" selects one for each k. One that finds k itself gives one candidate.
    keep_rows, memory, dask : optional
        As for `covey.cluster`.
    **options
        Other keywords of `covey.cluster`. The candidates are compared on the columns in
        `describe`. A method option applies to the methods that have it.

    Returns
    -------
    Comparison
        The candidates, each equal to the result of `covey.cluster` with its k and method.

    Examples
    --------
    >>> import covey
    >>> table = {"x": [1.5, 2.5, 40.5, 41.5, 90.5, 91.5]}
    >>> comparison = covey.compare_clusterings(table, k=2, method=["kmeans", "ward"])
    >>> comparison.select("ward:2").method
    'ward'
    """
    if unsupported := [name for name in ("like", *_UNSUPPORTED_OPTIONS) if options.get(name)]:
        raise InputError(f"A comparison does not accept {unsupported[0]}. Use covey cluster.")
    methods = _parse_methods(method)
    keywords = {"k": DEFAULT_K_RANGE if k is None else k, "method": methods[0], **options}
    config = RunConfig.from_keywords(keywords)
    k_values: Sequence[Any] = config.k_range or [config.k]
    if (candidate_count := len(k_values) * len(methods)) > _MAX_CANDIDATES:
        raise InputError(
            f"A comparison has at most {_MAX_CANDIDATES} candidates, not {candidate_count:,}. "
            "Narrow the range of k, or pass fewer methods."
        )
    if unused := config.options.keys() - {key for name in methods for key in _list_options(name)}:
        raise InputError(f"None of {format_list(methods)} has the option {min(unused)!r}.")
    fitter = _CandidateFitter(prepare_input(data, config, None, memory, dask), keep_rows)
    default = fitter.fit(methods[0], fitter.prepared.config.k, fitter.prepared.config.k_range)
    default = default._fix_k()  # Makes its stability comparable with the others'.
    by_method = {name: fitter.fit_sequence(name, k_values, default) for name in methods}
    return Comparison(by_method, default, fitter.skipped, data)


class _CandidateFitter:
    def __init__(self, prepared: PreparedInput, keep_rows: bool) -> None:
        self.prepared, self._keep_rows = prepared, keep_rows
        self.skipped: list[SkippedCandidate] = []
        self._fitted_keys: set[tuple[str, int]] = set()

    def fit(self, method: str, k: int | None, k_range: range | None = None) -> Clustering:
        config = self.prepared.config
        if not _accepts_k(method):
            k = k_range = None
        options = {
            key: value for key, value in config.options.items() if key in _list_options(method)
        }
        config = replace(
            config, method=method, k=k, k_range=k_range, options=cast(MethodOptions, options)
        )
        return self.prepared.fit(config, self._keep_rows)

    def fit_sequence(
        self, method: str, k_values: Sequence[int], default: Clustering
    ) -> list[Clustering]:
        """Return the method's candidates by ascending k. Infeasible ones go to `skipped`."""
        results = [default] * (method == self.prepared.config.method)
        tree: Clustering | None = None
        for k in reversed(k_values) if _accepts_k(method) else [None] * (not results):
            if any(result.k == k for result in results):
                continue
            try:
                results.append(tree.cut(k) if tree else self.fit(method, k))
            except InputError as error:
                label = method if k is None else f"{method}:{k}"
                self.skipped.append({"label": label, "reason": str(error)})
                continue
            if not tree and method != "auto" and _is_unconstrained_tree(results[-1]):
                tree = results[-1]
        unique_results = []
        for result in results:  # "auto" may select a method that is also requested by name.
            if (key := (result.method, result.k)) not in self._fitted_keys:
                self._fitted_keys.add(key)
                unique_results.append(result)
        return sorted(unique_results, key=lambda result: result.k)


def _is_unconstrained_tree(result: Clustering) -> bool:
    """Return whether cutting the dendrogram of `result` equals fitting it with a lower k."""
    run = result.explanation.run
    return "tree" in run.selection.fit.details and not run.config.has_constraints


def _parse_methods(method: str | Sequence[str] | None) -> list[str]:
    names = method.split(",") if isinstance(method, str) else method or ["auto"]
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise InputError(f"method must be a name or a list of names, not {method!r}.")
    return list(
        dict.fromkeys(
            "auto" if name.strip().lower() == "auto" else get_method(name).name for name in names
        )
    )


def _accepts_k(method: str) -> bool:
    return method == "auto" or get_method(method).accepts_k


def _list_options(method: str) -> list[str]:
    return [] if method == "auto" else [option.name for option in get_method(method).options]
