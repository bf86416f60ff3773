"""Reference implementation of the spectral embedding."""

import numpy as np
from scipy.linalg import eigh


def compute_smallest_eigenpairs(affinity, count):
    """Solve the dense generalized eigenproblem L x = λ D x."""
    degrees = np.diag(affinity.sum(axis=1))
    return eigh(degrees - affinity, degrees, subset_by_index=(0, count - 1))
