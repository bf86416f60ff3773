"""The units of `eps`, `bandwidth` and `height` on a table of locations."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

from covey.errors import InputError
from covey.explain.clustering_run import ClusteringRun
from covey.explain.run_options import RADIUS_OPTIONS
from covey.methods.registry import get_method
from covey.preprocessing.encoders import NumericEncoder
from covey.preprocessing.fit import PreprocessedTable
from covey.preprocessing.geographic import LocationEncoder
from covey.preprocessing.scaling import ColumnScaler
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

EARTH_RADIUS = 6_371_008.8  # The mean radius, in meters.
_METERS_PER_UNIT = {"m": 1.0, "km": 1000.0, "mi": 1609.344, "rad": EARTH_RADIUS}
_RADIUS_PATTERN = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(m|km|mi|rad)\s*")
_SIZE_WEIGHTED_METHODS = ("ward", "divisive")  # Their heights grow with the cluster sizes.


class _Unit(NamedTuple):
    name: str
    meters: float


def has_length_unit(options: Mapping[str, Any]) -> bool:
    """Return whether a radius in `options` has a unit, which implies the great-circle metric."""
    return any(
        isinstance(options.get(name), str) and _RADIUS_PATTERN.fullmatch(options[name].lower())
        for name in RADIUS_OPTIONS
    )


def convert_radii(options: Mapping[str, Any], metric: str, method: str) -> Any:
    """Return `options` with each radius such as "500m" converted to radians."""
    converted = dict(options)
    for name in options.keys() & RADIUS_OPTIONS:
        value = options[name]
        if isinstance(value, str):
            converted[name] = _parse_radius(name, value, metric)
        elif (
            metric == "haversine"
            and isinstance(value, Real)
            and math.pi < float(value) < math.inf
            and (method.lower() == "auto" or get_method(method).name not in _SIZE_WEIGHTED_METHODS)
        ):
            raise InputError(
                f"--{name} {value:g} has no unit, and as radians it exceeds every distance on "
                f"Earth. Write --{name} {value:g}m or --{name} {value:g}km."
            )
    return converted


def add_radius_diagnostics(run: ClusteringRun) -> ClusteringRun:
    """For locations, state the unit of each radius that was selected, or passed without one."""
    fit, diagnostics = run.selection.fit, []
    values: dict[str, Any] = {**fit.settings, **run.config.options}
    for name in RADIUS_OPTIONS:
        value = values.get(name)
        is_number = isinstance(value, Real) and 0 < float(value) < math.inf
        if is_number and (unit := _get_feature_unit(run.request.metric, run.prepared)):
            length = format_length(values[name] * unit.meters)
            arguments = (name, f"{value:.3g}", unit.name, length)
            diagnostics.append(Diagnostic(DiagnosticCode.RADIUS_UNIT, arguments=arguments))
    if not diagnostics:
        return run
    fit = replace(fit, diagnostics=(*diagnostics, *fit.diagnostics))
    return replace(run, selection=replace(run.selection, fit=fit))


def format_length(meters: float) -> str:
    """Format a length with three significant digits, as a radius option accepts it."""
    meters = float(f"{meters:.3g}")
    return f"{meters:.10g}m" if meters < 1000 else f"{meters / 1000:.10g}km"


def _parse_radius(name: str, text: str, metric: str) -> float:
    if not (match := _RADIUS_PATTERN.fullmatch(text.lower())):
        raise InputError(
            f"--{name} must be a number, or a length in {', '.join(_METERS_PER_UNIT)} such as "
            f"500m or 2.5km, not {text!r}."
        )
    if metric != "haversine":
        raise InputError(
            f"--{name} {text} is a length on the ground, which the {metric} metric does not "
            "measure. Use --metric great-circle, or a number without a unit."
        )
    return float(match[1]) * _METERS_PER_UNIT[match[2]] / EARTH_RADIUS


def _get_feature_unit(metric: str, prepared: PreprocessedTable) -> _Unit | None:
    """Return the unit of the distances between features, if a location is used."""
    if metric == "haversine":
        return _Unit("radians", EARTH_RADIUS)
    if metric not in ("euclidean", "manhattan", "chebyshev"):
        return None
    preprocessor, offset = prepared.preprocessor, 0
    for encoder in preprocessor.continuous_encoders:
        if isinstance(encoder, LocationEncoder):
            weight = preprocessor.number_weights[offset]
            return _Unit("scaled units", EARTH_RADIUS * encoder.scale / math.sqrt(weight))
        offset += encoder.feature_count
    is_unscaled = all(
        isinstance(encoder, NumericEncoder) and encoder.scaler == ColumnScaler()
        for encoder in preprocessor.continuous_encoders
    )
    if is_unscaled and any(spec.coordinate_pair for spec in preprocessor.schema.parse_specs):
        return _Unit("degrees", math.radians(EARTH_RADIUS))
    return None
