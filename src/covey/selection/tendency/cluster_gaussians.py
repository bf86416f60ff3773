"""One Gaussian per cluster, and the separation, shape and likelihood features derived from them."""

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.selection.tendency.multiscale_dip_test import find_most_significant_dip


class ClusterGaussians:
    """Per-cluster Gaussians. The covariances of small clusters shrink toward the pooled one."""

    def __init__(self, points: Floats, labels: Ints) -> None:
        self.sizes = np.bincount(labels)
        sorted_points = points[np.argsort(labels, kind="stable")]
        self.members = members = np.split(sorted_points, self.sizes.cumsum()[:-1])
        self.means = np.array([rows.mean(axis=0) for rows in members])
        self.centered_members = [
            rows - mean for rows, mean in zip(members, self.means, strict=True)
        ]
        scatter = np.array([rows.T @ rows for rows in self.centered_members])
        self.feature_count = feature_count = len(self.means.T)
        self.pooled_covariance = scatter.sum(axis=0) / self.sizes.sum() + 1e-8 * np.eye(
            feature_count
        )
        prior_weight = feature_count / 2
        self.covariances = (scatter + prior_weight * self.pooled_covariance) / (
            self.sizes + prior_weight
        )[:, None, None]
        self.eigenvalues, self.eigenvectors = np.linalg.eigh(self.covariances)
        self.whitening_matrices = self.eigenvectors / np.sqrt(self.eigenvalues)[:, None]
        self.log_volumes = np.log(self.eigenvalues).sum(axis=1) / 2

    def compute_separation_features(self) -> Floats:
        """Compare each cluster with its nearest cluster; return an array of shape (k, 5).

        The columns are the z-score and the density ratio of the dip along the discriminant
        direction, the Mahalanobis distance, the covariance term of the Bhattacharyya distance, and
        the log-volume ratio per dimension. All but the density ratio are on an asinh scale.
        """
        mean_differences = self.means[:, None] - self.means
        pair_covariances = (self.covariances[:, None] + self.covariances) / 2
        directions = np.linalg.solve(pair_covariances, mean_differences[..., None])[..., 0]
        mahalanobis = np.sqrt(np.abs((directions * mean_differences).sum(axis=2)))
        np.fill_diagonal(mahalanobis, np.inf)
        features, dips = [], {}
        for cluster, nearest in enumerate(mahalanobis.argmin(axis=1)):
            if (pair := frozenset((cluster, nearest))) not in dips:
                positions = np.concatenate(
                    [self.members[member] @ directions[cluster, nearest] for member in pair]
                )
                dips[pair] = find_most_significant_dip(
                    positions, int(self.sizes[[*pair]].min()) // 3
                )
            pair_log_volumes = self.log_volumes[[cluster, nearest]]
            covariance_divergence = (
                np.linalg.slogdet(pair_covariances[cluster, nearest])[1] / 2
                - pair_log_volumes.mean()
            )
            features.append(
                [
                    np.arcsinh(dips[pair].z_score),
                    dips[pair].density_ratio,
                    np.arcsinh(min(mahalanobis[cluster, nearest], 30)),
                    np.arcsinh(covariance_divergence),
                    np.arcsinh((pair_log_volumes[0] - pair_log_volumes[1]) / self.feature_count),
                ]
            )
        return np.array(features)

    def compute_shape_features(self) -> Floats:
        """Describe the shape of each cluster; return an array of shape (k, 5).

        The columns are log kurtosis, skewness, elongation, anisotropy, and the asinh z-score of the
        dip along the major axis.
        """
        features = []
        for cluster, rows in enumerate(self.centered_members):
            whitened = rows @ self.whitening_matrices[cluster]
            squared_norms = np.einsum("ij,ij->i", whitened, whitened) + 1e-12
            mean_norm = squared_norms.mean()
            kurtosis = (
                squared_norms
                @ squared_norms
                / len(rows)
                / mean_norm**2
                * self.feature_count
                / (self.feature_count + 2)
            )
            skewness = np.linalg.norm(squared_norms @ whitened) / len(rows) / mean_norm**1.5
            elongation = np.log(self.eigenvalues[cluster, -1] / self.eigenvalues[cluster].mean())
            anisotropy = (
                np.log(self.eigenvalues[cluster].mean())
                - 2 * self.log_volumes[cluster] / self.feature_count
            )
            dip = find_most_significant_dip(whitened[:, -1], max(3, len(rows) // 20))
            features.append(
                [np.log(kurtosis), skewness, elongation, anisotropy, np.arcsinh(dip.z_score)]
            )
        return np.array(features)

    def compute_log_likelihoods(self, points: Floats) -> tuple[float, float]:
        """Return the mean log-density of a row under its own cluster, and under the mixture."""
        mixing_weights = self.sizes / self.sizes.sum()
        log_peak_densities = np.log(mixing_weights) - self.log_volumes
        whitened = points @ self.whitening_matrices - self.means[:, None] @ self.whitening_matrices
        log_densities = (
            log_peak_densities[:, None] - np.einsum("gij,gij->gi", whitened, whitened) / 2
        )
        max_log_density = log_densities.max(axis=0)
        mixture_log_density = max_log_density + np.log(
            np.exp(log_densities - max_log_density).sum(axis=0)
        )
        return float(mixing_weights @ log_peak_densities - self.feature_count / 2), float(
            mixture_log_density.mean()
        )
