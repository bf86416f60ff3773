"""Candidates guided by a density estimate, which suit clusters of any shape in few dimensions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from covey.compute.arrays import Floats
from covey.distances.features import Features
from covey.distances.pairwise import find_nearest
from covey.methods.base import FitRequest
from covey.methods.density.density_peaks import (
    build_microcluster_model,
    build_peak_hierarchy,
)
from covey.methods.hierarchical.agglomerative import build_dendrogram
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.registry import METHODS
from covey.selection.candidates import DEFAULT_K_VALUES, MAX_CLUSTERS, Candidate, CandidateGenerator
from covey.selection.column_mask import NO_MASK, ColumnMask
from covey.selection.limits import NO_LIMITS, SearchLimits
from covey.selection.tendency.density_summary import DensitySummary
from covey.selection.tendency.projection import (
    MAX_LOW_DIMENSIONS,
)

_MAX_PEAK_CUTS = 10


class ShapeCandidateGenerator(CandidateGenerator):
    """Adds density peaks and spanning-tree cuts, on the sample of a `DensitySummary`."""

    def __init__(
        self,
        density_summary: DensitySummary,
        features: Features,
        request: FitRequest,
        limits: SearchLimits = NO_LIMITS,
        column_mask: ColumnMask = NO_MASK,
    ) -> None:
        projection = density_summary.projection
        super().__init__(
            features,
            request,
            projection.row_indices,
            limits,
            column_mask,
            projection.duplicate_count,
        )
        self.density_summary = density_summary

    @property
    def points(self) -> Floats:
        if self.supports_means:
            return self.space.points
        return self.density_summary.projection.noiseless_points

    def generate_candidates(self) -> list[Candidate]:
        """Fit every applicable method at each value of `get_k_values()`."""
        if not (k_values := self.get_k_values()):
            return []
        kmeans_candidates = self.generate_kmeans_candidates(k_values)
        peak_candidates = list(self.generate_peak_candidates()) if self.supports_means else []
        candidates = kmeans_candidates + peak_candidates
        if self.supports_mixtures:
            candidates += self.generate_mixture_candidates(kmeans_candidates, peak_candidates)
        if self.density_summary.projection.points.shape[1] <= MAX_LOW_DIMENSIONS:
            candidates += [
                *self.generate_linkage_candidates("lumbermark", k_values),
                *self.generate_linkage_candidates("genie", k_values),
            ]
            # Too slow to run at every k.
            if self.request.k is not None and self.supports_means:
                fit = METHODS["spectral"].fit(self.sample, replace(self.request, weights=None))
                candidates.append(Candidate("spectral", fit.labels, fit.model))
        return candidates

    def _suggest_k_values(self) -> list[int]:
        counts = [
            self.density_summary.peaks.count_peaks(prominence)
            for prominence in (2.0, 2.3, 2.6, 3.0, 4.0)
        ]
        if (strong_peak_count := counts[3]) < 4:  # Weak peaks count only alongside strong ones.
            counts = counts[2:]
        return sorted({*DEFAULT_K_VALUES, *counts, strong_peak_count + 1, strong_peak_count + 2})

    def generate_peak_candidates(self) -> Iterator[Candidate]:
        """Yield cuts of the density peak hierarchy."""
        density = self.density_summary.density
        peaks = build_peak_hierarchy(density, self.min_cluster_size)
        if self.request.k is None:
            # Cut where prominence drops by the largest factor, among plausible peaks.
            prominences = np.append(
                peaks.prominence[: min(MAX_CLUSTERS, peaks.count_peaks(1.5) - 1)], 1.4
            )
            ratios = prominences[1:] / prominences[:-1]
            k_values = list(filter(self.is_eligible_k, (2 + np.argsort(ratios)).tolist()))
            del k_values[_MAX_PEAK_CUTS:]
        else:
            k_values = [self.request.k] if self.request.k <= len(density.centers) else []
        if k_values:
            microcluster_model = build_microcluster_model(
                self.space, density.microcluster_labels, np.arange(len(density.centers))
            )
            centers = self.space.replace_points(microcluster_model.points)
            nearest = find_nearest(self.space, centers)[0]
        for k in sorted(k_values):
            microcluster_labels = peaks.cut(k)
            if len(np.unique(microcluster_labels[nearest])) == k:
                yield Candidate(
                    "peaks",
                    microcluster_labels[nearest],
                    replace(microcluster_model, labels=microcluster_labels),
                )

    def generate_linkage_candidates(
        self, linkage: str, k_values: Sequence[int]
    ) -> Iterator[Candidate]:
        """Yield the cut of one dendrogram at each k."""
        dendrogram = build_dendrogram(self.space, linkage, k=2)
        for k in k_values:
            labels = dendrogram.cut(k)
            yield Candidate(
                linkage,
                labels,
                NearestNeighborPredictor(self.space.metric, self.space.points, labels),
            )
