import io

import numpy as np
from rich.console import Console

import covey
from covey.cli.typical_values_output import print_typical_values

RNG = np.random.default_rng(0)


def test_skip_label_names_a_cluster_without_its_column():
    is_online = np.arange(200) < 140
    data = {
        name: np.where(is_online, RNG.choice(["Yes", "No"], 200), "No internet service")
        for name in ("tech support", "backup", "streaming")
    }
    data["charges"] = RNG.normal(20 + 50 * is_online, 3)
    assert "no internet service" in covey.cluster(data, 2, "kmeans").names[1].split(", ")


def test_terminal_truncates_a_long_level_between_words():
    labels = np.arange(90) % 3
    levels = np.array(["Social media (Instagram, TikTok)", "Neither agree nor disagree", "Email"])
    result = covey.cluster({"x": RNG.normal(20 * labels), "channel": levels[labels]}, 3, "kmeans")
    print_typical_values(Console(file=(output := io.StringIO())), result.summary(), "group")
    assert "Social media (Instagram… (100%)" in output.getvalue()
    assert "Neither agree nor disagree (100%)" in output.getvalue()
