"""The stored tags and keys of the model format, mapped to classes and attributes.

Tags and keys are the format: changing one takes a new format version and a migration. Class paths
and attribute names are not stored, and may change freely.
"""

import functools
from collections.abc import Mapping
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any, NamedTuple


class RecordSchema(NamedTuple):
    class_path: str  # "module:Class", imported on first use.
    attributes: Mapping[str, str]  # Stored key to attribute name, in stored order.
    non_finite_keys: tuple[str, ...] = ()  # Keys whose floats may be NaN or infinite.


RECORDS = {
    "metric": RecordSchema(
        "covey.distances.metric:Metric",
        {"name": "name", "scales": "scales", "weights": "weights"},
        non_finite_keys=("scales",),
    ),
    "centres": RecordSchema(
        "covey.methods.kmeans.predict:NearestCenterPredictor",
        {"metric": "metric", "geometry": "layout", "offsets": "offsets"},
    ),
    "penalized_centers": RecordSchema(
        "covey.methods.constrained.predictors:PenalizedCenterPredictor",
        {"centers": "centers", "penalties": "penalties"},
    ),
    "districts": RecordSchema(
        "covey.methods.constrained.predictors:DistrictPredictor",
        {"feature_indices": "feature_indices", "nearest": "nearest"},
    ),
    "geometry": RecordSchema(
        "covey.methods.kmeans.input_types:FeatureLayout",
        {
            "origin": "origin",
            "spherical": "spherical",
            "levels": "level_counts",
            "code_weights": "category_weights",
        },
    ),
    "nearest": RecordSchema(
        "covey.methods.nearest_neighbor_predictor:NearestNeighborPredictor",
        {"metric": "metric", "points": "points", "labels": "labels", "reach": "radii"},
        non_finite_keys=("points", "reach"),
    ),
    "edited": RecordSchema(
        "covey.methods.edited_predictor:EditedPredictor", {"base": "base", "steps": "steps"}
    ),
    "merge": RecordSchema("covey.methods.edited_predictor:MergeStep", {"label_map": "label_map"}),
    "split": RecordSchema(
        "covey.methods.edited_predictor:SplitStep",
        {"label": "label", "predictor": "predictor", "part_labels": "part_labels"},
    ),
    "scoring": RecordSchema(
        "covey.explain.scoring_spec:ScoringSpec",
        {
            key: key
            for key in (
                *("columns", "transaction_columns", "is_delimited", "approximation"),
                *("agreement", "tested_row_count", "max_missing_count"),
            )
        },
    ),
    "source_column": RecordSchema(
        "covey.explain.scoring_spec:SourceColumn",
        {
            key: key
            for key in (
                *("name", "heading", "old_texts", "new_texts", "date_format", "item_count"),
                *("checksums", "values", "checked_length"),
            )
        },
    ),
    "prototypes": RecordSchema(
        "covey.explain.scoring_spec:Prototypes",
        {key: key for key in ("metric", "points", "labels", "max_squared_distances")},
    ),
    "edit": RecordSchema(
        "covey.explain.cluster_edits:ClusterEdit",
        {key: key for key in ("action", "input_ids", "output_ids", "name", "method")},
    ),
    "mixture": RecordSchema(
        "covey.methods.mixture.model:Mixture",
        {"shares": "mixing_weights", "parts": "distributions", "warp": "power_transform"},
    ),
    "correlated": RecordSchema(
        "covey.methods.mixture.gaussian_full:FullGaussian",
        {"means": "means", "covariances": "covariances", "tied": "tied"},
    ),
    "independent": RecordSchema(
        "covey.methods.mixture.diagonal:DiagonalGaussian",
        {"means": "means", "covariances": "covariances", "spherical": "spherical"},
    ),
    "categories": RecordSchema(
        "covey.methods.mixture.categorical:CategoricalDistribution",
        {"chances": "probabilities", "levels": "level_counts"},
    ),
    "model": RecordSchema(
        "covey.persistence.model_record:ModelRecord",
        {
            "method": "method",
            "verdict": "verdict",
            "settings": "settings",
            "preparation": "preprocessor",
            "assigner": "predictor",
            "places": "label_to_index",
            "ids": "ids",
            "group_names": "cluster_names",
            "next_id": "next_id",
            "agreement": "agreement",
            "ordinary": "outlier_model",
            "margins": "confidence_model",
            "baseline": "drift_baseline",
            "empty_rows_are_noise": "labels_empty_rows_as_noise",
            "edits": "edits",
            "scoring": "scoring",
        },
    ),
    "preparation": RecordSchema(
        "covey.preprocessing.preprocessor:FittedPreprocessor",
        {
            "schema": "schema",
            "steps": "continuous_encoders",
            "categories": "categorical_encoders",
            "number_weights": "number_weights",
            "number_fills": "number_fills",
            "code_weights": "code_weights",
        },
    ),
    "schema": RecordSchema(
        "covey.table.schema:Schema",
        {
            "readings": "parse_specs",
            "has_header": "has_header",
            "missing": "missing_tokens",
            "log": "rfm_spec",
            "width": "array_column_count",
            "survey_header": "detects_survey_header",
        },
    ),
    "reading": RecordSchema(
        "covey.table.schema:ParseSpec",
        {
            "name": "name",
            "kind": "column_type",
            "form": "cell_format",
            "decimal": "decimal_separator",
            "date_order": "date_order",
            "sentinels": "sentinels",
            "separator": "delimiter",
            "unit": "unit",
            "place": "coordinate_pair",
            "cased": "case_sensitive",
            "literal_labels": "literal_labels",
            "durations_in_days": "durations_in_days",
            "checkbox": "is_checkbox",
            "masks_nonresponse": "masks_nonresponse",
            "option_separator": "option_separator",
            "vector_length": "vector_length",
            "cycle": "cycle",
            "period": "period",
        },
    ),
    "log": RecordSchema(
        "covey.table.schema:RfmSpec",
        {
            "per": "customer_column",
            "date": "date_column",
            "order": "order_column",
            "amount": "amount_column",
            "quantity": "quantity_column",
            "price": "price_column",
            "carried": "extra_columns",
            "readings": "parse_specs",
            "days": "period_days",
            "window_days": "window_days",
            "units": "units_column",
            "discount": "discount_column",
            "basket_measures": "basket_measures",
            "aggregates": "aggregates",
            "pivots": "pivots",
        },
    ),
    "pivot": RecordSchema(
        "covey.table.schema:Pivot",
        {
            "column": "column",
            "share_columns": "share_columns",
            "label_digests": "label_digests",
            "share_indices": "share_indices",
            "reduced": "is_reduced",
        },
    ),
    "number": RecordSchema(
        "covey.preprocessing.encoders:NumericEncoder",
        {"columns": "columns", "scale": "scaler", "order": "ordered_levels"},
    ),
    "scale": RecordSchema(
        "covey.preprocessing.scaling:ColumnScaler",
        {
            "bend": "cofactor",
            "centre": "center",
            "below": "clip_below",
            "above": "clip_above",
            "spread": "scale",
            "give": "clip_softness",
        },
    ),
    "location": RecordSchema(
        "covey.preprocessing.geographic:LocationEncoder",
        {
            "columns": "columns",
            "axes": "axes",
            "width": "feature_count",
            "fence": "clip_radius",
            "spread": "scale",
        },
    ),
    "series": RecordSchema(
        "covey.preprocessing.series:SeriesEncoder",
        {
            "columns": "columns",
            "normalized": "is_normalized",
            "prototypes": "prototypes",
            "autocorrelation": "autocorrelation",
        },
    ),
    "category": RecordSchema(
        "covey.preprocessing.encoders:CategoricalEncoder",
        {
            "column": "column",
            "keys": "levels",
            "rare": "rare_checksums",
            "shares": "frequencies",
            "hashed": "is_hashed",
            "excluded_levels": "excluded_levels",
        },
    ),
    "option": RecordSchema(
        "covey.preprocessing.indicators:OptionEncoder",
        {
            "column": "column",
            "option": "option",
            "frequencies": "frequencies",
            "rare_checksums": "rare_checksums",
            "hashed": "is_hashed",
        },
    ),
    "one_hot": RecordSchema(
        "covey.preprocessing.indicators:OneHotEncoder",
        {"columns": "columns", "frequencies": "frequencies"},
    ),
    "cyclic": RecordSchema(
        "covey.preprocessing.cyclic:CyclicEncoder",
        {"columns": "columns", "period": "period", "radius": "radius", "cut": "cut"},
    ),
    "vector": RecordSchema(
        "covey.preprocessing.vectors:VectorEncoder",
        {"columns": "columns", "length": "feature_count", "scalers": "scalers", "radius": "radius"},
    ),
    "text": RecordSchema(
        "covey.preprocessing.text_lsa:TextEncoder",
        {
            "columns": "columns",
            "encoder": "embedding_model",
            "terms": "terms",
            "hashed": "is_hashed",
            "rarity": "idf",
            "axes": "projection",
            "centre": "center",
            "revision": "embedding_revision",
            "sha256": "embedding_digest",
            "pooling": "pooling",
            "ignores_bylines": "ignores_bylines",
        },
    ),
    "ordinary": RecordSchema(
        "covey.explain.outliers:OutlierModel",
        {
            "origin": "origin",
            "means": "means",
            "whitening": "whitening",
            "knots": "distance_quantiles",
        },
    ),
    "margins": RecordSchema(
        "covey.explain.confidence:ConfidenceModel", {"means": "means", "confidence": "confidence"}
    ),
    "baseline": RecordSchema(
        "covey.explain.drift:DriftBaseline",
        {
            "rows": "row_count",
            "group_shares": "cluster_fractions",
            "edges": "bin_edges",
            "shares": "bin_fractions",
        },
    ),
}


@functools.cache
def get_record_type(tag: str) -> Any:
    """Return the class stored under `tag`, after checking that the schema covers its fields."""
    class_path, attributes, _ = RECORDS[tag]
    record_type = resolve_name(class_path)
    if mismatched := {field.name for field in fields(record_type)} ^ set(attributes.values()):
        raise TypeError(f"The schema of {tag!r} and {class_path} differ in {sorted(mismatched)}.")
    return record_type


@functools.cache
def get_tag(record_type: type) -> str:
    """Return the tag under which instances of `record_type` are stored."""
    class_path = f"{record_type.__module__}:{record_type.__name__}"
    tag = {schema.class_path: tag for tag, schema in RECORDS.items()}[class_path]
    get_record_type(tag)
    return tag
