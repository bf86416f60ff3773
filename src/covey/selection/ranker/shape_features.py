"""The ranker's inputs: meta-features of each cluster of a candidate, computed without true labels.

A true cluster is denser than its boundary, is separated from its nearest cluster by a density dip,
has no dip inside, and improves the penalized likelihood. The networks in `mlp` combine these
signals. Many features are compressed by a logarithm, asinh or tanh.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.evaluation.label_comparison import build_contingency_table, compute_adjusted_rand_index
from covey.selection.candidates import Candidate
from covey.selection.tendency.cluster_gaussians import ClusterGaussians
from covey.selection.tendency.density_summary import DensitySummary
from covey.selection.tendency.projection import MAX_LOW_DIMENSIONS

_MIN_PROMINENCE = 1.5  # Less prominent peaks are ignored.
_MAIN_PEAK_PROMINENCE = 20.0  # The last peak has no saddle, so it gets a fixed value.
_PROMINENCE_THRESHOLDS = (2.5, 3.2, 4.5)
_LIKELIHOOD_SAMPLE_SIZE, _CONSENSUS_SAMPLE_SIZE = 1500, 1000

# The columns of `DensitySummary.compute_boundary_features`.
_BOUNDARY_NAMES = (
    "mode_z_score",
    "saddle_density_ratio",
    "interior_over_max_saddle",
    "interior_over_mean_saddle",
    "boundary_edge_count",
    "log_mode_count",
)
# The columns of `ClusterGaussians.compute_separation_features` and `compute_shape_features`.
_SEPARATION_NAMES = (
    "nearest_dip_z_score",
    "nearest_dip_density_ratio",
    "nearest_mahalanobis_distance",
    "nearest_covariance_divergence",
    "nearest_log_volume_ratio",
)
_SHAPE_NAMES = ("log_kurtosis", "skewness", "elongation", "anisotropy", "major_axis_dip_z_score")
_CONSENSUS_NAMES = ("consensus_jaccard", "same_k_consensus_jaccard", "finer_candidate_purity")
_PEAK_COUNT_NAMES = tuple(f"k_over_peaks_above_{value}" for value in _PROMINENCE_THRESHOLDS)
_FIT_NAMES = ("hard_gaussian", "soft_gaussian", "categorical", "compactness")
_BIC_DEFICIT_NAMES = tuple(f"{name}_bic_deficit" for name in _FIT_NAMES[:3])
_SAME_K_DEFICIT_NAMES = tuple(f"{name}_same_k_deficit" for name in _FIT_NAMES)
_WEAKEST_SOURCE_NAMES = ("mode_z_score", "nearest_dip_z_score", "nearest_mahalanobis_distance")
_WEAKEST_NAMES = tuple(f"min_{name}" for name in _WEAKEST_SOURCE_NAMES)
_FINER_WEAKEST_NAMES = tuple(f"best_finer_{name}" for name in _WEAKEST_NAMES)

# The networks' inputs, in order. The weight files store this list, and loading checks it.
FEATURE_NAMES = (
    # Per cluster.
    "log_size",
    "log_relative_size",
    *_BOUNDARY_NAMES,
    "first_peak_prominence",
    "second_peak_prominence",
    "basin_completeness",
    "log_cut_edge_count",
    "cut_edge_rate",
    *_SEPARATION_NAMES,
    *_SHAPE_NAMES,
    *_CONSENSUS_NAMES,
    # Per data set and request.
    "log_row_count",
    "log_feature_count",
    "categorical_fraction",
    "is_k_requested",
    "is_single_method",
    # Per candidate.
    "is_center_based",
    "is_mixture",
    "is_density_peaks",
    "is_diagonal_covariance",
    "is_tied_covariance",
    "log_k",
    *_PEAK_COUNT_NAMES,
    "kth_peak_prominence",
    "next_peak_prominence",
    "basin_adjusted_rand_index",
    *_BIC_DEFICIT_NAMES,
    *_SAME_K_DEFICIT_NAMES,
    "soft_assignment_gain",
    "compactness",
    *_WEAKEST_NAMES,
    *_FINER_WEAKEST_NAMES,
)

# Feature name -> one value per cluster, or one value for the whole candidate.
type NamedFeatures = dict[str, Floats | float]


@dataclass(frozen=True)
class CandidateStatistics:
    """The statistics that depend on a candidate's labels but not on the other candidates."""

    cluster_features: NamedFeatures
    # In the order of `_FIT_NAMES`: three log-likelihoods per row, and the negative log of the
    # within-cluster variance. Only differences between candidates are meaningful.
    fit_scores: Floats
    parameter_counts: Floats  # Of the model behind each score.


class MetaFeatureExtractor:
    """Computes `FEATURE_NAMES` for candidate clusterings of one sample."""

    def __init__(self, density_summary: DensitySummary, sample: Features) -> None:
        projection, peaks = density_summary.projection, density_summary.peaks
        self.density_summary, self.points = density_summary, projection.points
        self.row_count, self.feature_count = self.points.shape
        self.codes = sample.codes[:, projection.is_dependent] + 1
        column_count = len(self.codes.T) + sample.numbers.shape[1]
        self.categorical_fraction = len(self.codes.T) / column_count
        peak_count = peaks.count_peaks(_MIN_PROMINENCE)
        self.basins = density_summary.get_basin_labels(peak_count)
        self.prominence = np.full(peak_count, _MAIN_PEAK_PROMINENCE)
        absorbed_basins = peaks.cut(peak_count)[peaks.merges[: peak_count - 1, 0]]
        self.prominence[absorbed_basins] = peaks.prominence[: peak_count - 1]

    def extract_features(
        self, candidates: Sequence[Candidate], is_k_requested: bool
    ) -> list[Floats]:
        """Return one matrix of shape (k, len(FEATURE_NAMES)) per candidate.

        Some features compare a candidate with the other `candidates`.
        """
        keys = [candidate.labels.tobytes() for candidate in candidates]
        statistics_by_key = {
            key: self._compute_statistics(candidate)
            for key, candidate in dict(zip(keys, candidates, strict=True)).items()
        }
        statistics = [statistics_by_key[key] for key in keys]
        k_values = np.array([candidate.k for candidate in candidates])
        shared_features: NamedFeatures = {
            "log_row_count": np.log(self.row_count),
            "log_feature_count": np.log(self.feature_count),
            "categorical_fraction": self.categorical_fraction,
            "is_k_requested": is_k_requested,
            "is_single_method": len({candidate.method for candidate in candidates}) == 1,
        }
        feature_blocks = zip(
            [entry.cluster_features for entry in statistics],
            _compute_consensus_features(candidates),
            map(_compute_method_features, candidates),
            self._compute_peak_count_features(candidates),
            self._compute_relative_fit_features(statistics, k_values),
            _compute_weakest_boundary_features(statistics, k_values),
            strict=True,
        )
        return [
            _stack_features([shared_features, *blocks], k)
            for blocks, k in zip(feature_blocks, k_values, strict=True)
        ]

    def _compute_statistics(self, candidate: Candidate) -> CandidateStatistics:
        labels, sizes = candidate.labels, candidate.sizes
        gaussians = ClusterGaussians(self.points, labels)
        boundary = self.density_summary.compute_boundary_features(labels)
        boundary[:, [0, 2, 3, 4]] = np.arcsinh(boundary[:, [0, 2, 3, 4]])  # Unbounded columns.
        cluster_features = {
            "log_size": np.log(sizes),
            "log_relative_size": np.log(sizes / sizes.mean()),
            **_name_features(_BOUNDARY_NAMES, boundary.T),
            **self._compute_mode_features(labels),
            **self._compute_cut_edge_features(labels, sizes),
            **_name_features(_SEPARATION_NAMES, gaussians.compute_separation_features().T),
            **_name_features(_SHAPE_NAMES, gaussians.compute_shape_features().T),
        }
        hard, soft = gaussians.compute_log_likelihoods(self.points[:_LIKELIHOOD_SAMPLE_SIZE])
        categorical, categorical_parameters = self._compute_categorical_likelihood(labels, sizes)
        gaussian_parameters = self.feature_count * (self.feature_count + 3) / 2 + 1
        parameters = [gaussian_parameters, gaussian_parameters, categorical_parameters, 1]
        return CandidateStatistics(
            cluster_features,
            np.array([hard, soft, categorical, -np.log(np.trace(gaussians.pooled_covariance))]),
            candidate.k * np.array(parameters),
        )

    def _compute_mode_features(self, labels: Ints) -> NamedFeatures:
        """Measure each cluster's two most prominent peaks, and how intact it keeps basins."""
        table = build_contingency_table(self.basins, labels)
        is_majority = table.argmax(axis=1)[:, None] == np.arange(table.shape[1])
        prominence = np.vstack([is_majority * self.prominence[:, None], 0 * table[0]])
        prominence.sort(axis=0)
        completeness = (table**2 / table.sum(axis=1, keepdims=True)).sum(axis=0) / table.sum(axis=0)
        return {
            "first_peak_prominence": np.arcsinh(prominence[-1]),
            "second_peak_prominence": np.minimum(prominence[-2], 8),
            "basin_completeness": completeness,
        }

    def _compute_cut_edge_features(self, labels: Ints, sizes: Ints) -> NamedFeatures:
        """Count the k-NN graph edges that leave each cluster. Zero in high dimensions."""
        if self.feature_count > MAX_LOW_DIMENSIONS:
            return {"log_cut_edge_count": 0.0, "cut_edge_rate": 0.0}
        neighbor_labels = labels[self.density_summary.neighbors]
        rows, ranks = np.nonzero(neighbor_labels != labels[:, None])
        endpoint_labels = np.append(labels[rows], neighbor_labels[rows, ranks])
        counts = np.bincount(endpoint_labels, minlength=len(sizes))
        return {"log_cut_edge_count": np.log1p(counts), "cut_edge_rate": np.sqrt(counts / sizes)}

    def _compute_categorical_likelihood(self, labels: Ints, sizes: Ints) -> tuple[float, int]:
        """Return the categorical log-likelihood per row, and the parameter count per cluster."""
        log_likelihood, parameter_count = 0.0, 0
        for column in self.codes.T:
            table = build_contingency_table(labels, column)
            log_likelihood += float((table * np.log(np.maximum(table, 1) / sizes[:, None])).sum())
            parameter_count += int(table.any(axis=0).sum()) - 1
        return log_likelihood / self.row_count, parameter_count

    def _compute_peak_count_features(self, candidates: Sequence[Candidate]) -> list[NamedFeatures]:
        """Compare each candidate's k and labels with the density peak hierarchy."""
        peaks = self.density_summary.peaks
        peak_counts = np.array([peaks.count_peaks(value) for value in _PROMINENCE_THRESHOLDS])
        basin_labels = self.density_summary.get_basin_labels(max(2, peak_counts[1]))
        features: list[NamedFeatures] = []
        for candidate in candidates:
            k, labels = candidate.k, candidate.labels
            prominence = np.arcsinh(np.append(peaks.prominence, np.zeros(k))[k - 2 : k])
            features.append(
                {
                    "log_k": np.log(k),
                    **_name_features(_PEAK_COUNT_NAMES, np.tanh(np.log(k / peak_counts) * 2)),
                    "kth_peak_prominence": prominence[0],
                    "next_peak_prominence": prominence[1],
                    "basin_adjusted_rand_index": compute_adjusted_rand_index(labels, basin_labels),
                }
            )
        return features

    def _compute_relative_fit_features(
        self, statistics: Sequence[CandidateStatistics], k_values: Ints
    ) -> list[NamedFeatures]:
        """Measure each candidate's deficit to the best BIC, and to the best fit at the same k."""
        scores = np.array([entry.fit_scores for entry in statistics])
        parameter_counts = np.array([entry.parameter_counts for entry in statistics])
        penalties = parameter_counts * np.log(self.row_count) / 2 / self.row_count
        penalized = (scores - penalties)[:, :3]
        bic_deficits = np.arcsinh(20 * (penalized.max(axis=0) - penalized))
        has_same_k = k_values[:, None] == k_values
        best_at_same_k = np.where(has_same_k[..., None], scores, -np.inf).max(axis=1)
        same_k_deficits = np.arcsinh(20 * (best_at_same_k - scores))
        return [
            {
                **_name_features(_BIC_DEFICIT_NAMES, bic_deficits[index]),
                **_name_features(_SAME_K_DEFICIT_NAMES, same_k_deficits[index]),
                "soft_assignment_gain": np.arcsinh(20 * (soft - hard)),
                "compactness": np.tanh(compactness / 2),
            }
            for index, (hard, soft, _, compactness) in enumerate(scores)
        ]


def _compute_method_features(candidate: Candidate) -> NamedFeatures:
    covariance_type = candidate.settings.get("covariance")
    return {
        "is_center_based": candidate.method in ("kmeans", "kmedoids"),
        "is_mixture": candidate.method in ("gmm", "latentclass"),
        "is_density_peaks": candidate.method == "peaks",
        "is_diagonal_covariance": covariance_type == "diag",
        "is_tied_covariance": covariance_type == "tied",
    }


def _compute_weakest_boundary_features(
    statistics: Sequence[CandidateStatistics], k_values: Ints
) -> list[NamedFeatures]:
    """Measure each candidate's weakest separation, and the best such value at any larger k."""
    weakest = np.array(
        [
            [np.min(entry.cluster_features[name]) for name in _WEAKEST_SOURCE_NAMES]
            for entry in statistics
        ]
    )
    best_finer = np.where((k_values > k_values[:, None])[..., None], weakest, 0).max(axis=1)
    names = _WEAKEST_NAMES + _FINER_WEAKEST_NAMES
    return [_name_features(names, values) for values in np.hstack([weakest, best_finer])]


def _compute_consensus_features(candidates: Sequence[Candidate]) -> list[NamedFeatures]:
    """Measure how well each cluster recurs in other candidates, as true clusters do.

    The features are its best Jaccard index in another candidate, averaged over all candidates and
    over those with the same k, and the purity with which candidates with a larger k subdivide it.
    """
    k_values = np.array([candidate.k for candidate in candidates])
    offsets = k_values.cumsum() - k_values
    labels = np.array([candidate.labels[:_CONSENSUS_SAMPLE_SIZE] for candidate in candidates])
    membership = np.zeros((k_values.sum(), labels.shape[1]), np.float32)
    membership[labels + offsets[:, None], np.arange(labels.shape[1])] = 1
    overlaps = (membership @ membership.T).astype(np.float64)
    sizes = np.maximum(overlaps.diagonal(), 1)
    jaccard = np.maximum.reduceat(overlaps / (sizes + sizes[:, None] - overlaps), offsets, axis=1)
    purity = np.add.reduceat(overlaps**2 / sizes, offsets, axis=1) / sizes[:, None]
    cluster_k = k_values.repeat(k_values)[:, None]
    is_other = ~np.eye(len(k_values), dtype=np.bool_).repeat(k_values, axis=0)
    smoothed_means = [
        ((values * mask).sum(axis=1) + 0.01) / (mask.sum(axis=1) + 0.012)
        for values, mask in [
            (jaccard, is_other),
            (jaccard, is_other & (k_values == cluster_k)),
            (purity, k_values > cluster_k),
        ]
    ]
    blocks = np.split(np.array(smoothed_means), offsets[1:], axis=1)
    return [_name_features(_CONSENSUS_NAMES, block) for block in blocks]


def _name_features(names: Sequence[str], values: Floats) -> NamedFeatures:
    return dict(zip(names, values, strict=True))


def _stack_features(blocks: Iterable[NamedFeatures], k: int) -> Floats:
    """Arrange named features as a matrix with one row per cluster, in `FEATURE_NAMES` order."""
    features = {name: values for block in blocks for name, values in block.items()}
    matrix = np.empty((k, len(FEATURE_NAMES)))
    for index, name in enumerate(FEATURE_NAMES):
        matrix[:, index] = features[name]
    return matrix
