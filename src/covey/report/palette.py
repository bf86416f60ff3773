"""The clusters that the report displays, and the color and marker shape of each."""

from dataclasses import dataclass, replace

import numpy as np

from covey.compute.arrays import Ints
from covey.explain.explanation import ClusterExplanation
from covey.report.html import Html, render_tag

MAX_STYLED_CLUSTERS, MAX_EXPANDED_CLUSTERS = 50, 12
# The colors of Okabe and Ito (2008) that are visible on white, then two of Paul Tol's.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#3d3d3d")
# Plotly marker symbols. 7 shapes and 8 colors give 56 distinct pairs.
_SHAPES = ("circle", "square", "diamond", "triangle-up", "cross", "triangle-down", "star")
_NOISE_SHAPE = "x"
GRAY = "#a3abb5"


@dataclass(frozen=True)
class ClusterStyle:
    """The display style of a cluster. Noise and pooled clusters have an empty `id_text`."""

    cluster_index: int  # -1 for noise and for the pooled clusters.
    id_text: str
    name: str
    size: int
    color: str
    shape: str
    is_suppressed: bool = False  # Too small for its values to be shown.

    @property
    def title(self) -> str:
        return f"{self.id_text} · {self.name}" if self.id_text else self.name

    @property
    def is_noise(self) -> bool:
        return self.shape == _NOISE_SHAPE

    @property
    def css(self) -> str:
        return f"--cluster-color:{self.color}"

    @property
    def badge(self) -> Html:
        return render_tag("span.badge", render_tag(f"i.{self.shape}"), self.id_text, style=self.css)

    @property
    def label(self) -> Html:
        return render_tag("span.label", self.badge, render_tag("span", self.name))


@dataclass(frozen=True)
class Palette:
    cluster_styles: list[ClusterStyle]  # The largest clusters, by ascending id.
    # Followed by the pooled smaller clusters and noise, if any.
    all_styles: list[ClusterStyle]
    style_indices: Ints  # Maps a cluster index, or -1 for noise, into `all_styles`.

    @classmethod
    def from_explanation(cls, explanation: ClusterExplanation) -> Palette:
        run = explanation.run
        counts, ids = explanation.counts, explanation.numbering.ids
        sizes = counts.cluster_sizes
        cluster_indices = np.sort(np.argsort(-sizes, kind="stable")[:MAX_STYLED_CLUSTERS]).tolist()
        styles = []
        for position, index in enumerate(cluster_indices):
            # Style by id while that is unique, so that a cluster keeps its style after a refit.
            key = int(ids[index]) if ids[-1] < len(COLORS) * len(_SHAPES) else position
            color, shape = COLORS[key % len(COLORS)], _SHAPES[key % len(_SHAPES)]
            name, size = explanation.names[index], int(sizes[index])
            is_suppressed = bool(explanation.description.is_suppressed[index])
            styles.append(
                ClusterStyle(index, str(ids[index]), name, size, color, shape, is_suppressed)
            )
        extra_styles, style_indices = [], np.full(run.k + 1, len(styles))
        style_indices[cluster_indices] = np.arange(len(styles))
        if (pooled_count := run.k - len(styles)) > 0:
            name = f"smaller {run.noun}s ({pooled_count:,})"
            size = int(sizes.sum() - sizes[cluster_indices].sum())
            extra_styles.append(ClusterStyle(-1, "", name, size, GRAY, "circle"))
            style_indices[-1] += 1
        if counts.noise_count:
            name = "in no group (noise)"
            extra_styles.append(ClusterStyle(-1, "", name, counts.noise_count, GRAY, _NOISE_SHAPE))
        return cls(styles, styles + extra_styles, style_indices)

    @property
    def disclosed_styles(self) -> list[ClusterStyle]:
        """The `cluster_styles` of the clusters whose values may be shown."""
        return [style for style in self.cluster_styles if not style.is_suppressed]

    def get_style(self, cluster_index: int) -> ClusterStyle:
        return self.all_styles[self.style_indices[cluster_index]]

    def get_named_style(self, explanation: ClusterExplanation, cluster_index: int) -> ClusterStyle:
        """Return the style with the cluster's id and name, even if the cluster is pooled."""
        if cluster_index < 0:
            return self.get_style(cluster_index)
        return replace(
            self.get_style(cluster_index),
            id_text=str(explanation.numbering.ids[cluster_index]),
            name=explanation.names[cluster_index],
        )


def render_legend(palette: Palette) -> Html:
    """Render the legend. Names beyond `MAX_EXPANDED_CLUSTERS` appear only on hover."""
    named = (
        palette.cluster_styles[:MAX_EXPANDED_CLUSTERS]
        + palette.all_styles[len(palette.cluster_styles) :]
    )
    items = (
        render_tag("li", style.label if style in named else style.badge, title=style.name)
        for style in palette.all_styles
    )
    return render_tag("ul.legend", items)
