"""Corrupt the released model files at random, then load each copy and assign rows with it.

    python -m tests.fuzz.models [SECONDS] [FIRST_SEED]

The outcome must be an InputError or a valid result. A seed always produces the same corruption.
"""

import faulthandler
import io
import itertools
import json
import random
import re
import sys
import time
import traceback
import tracemalloc
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import covey

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "persistence" / "v1"
TABLES = {
    name: FIXTURE_DIRECTORY / expected["table"]
    for name, expected in json.loads((FIXTURE_DIRECTORY / "expected.json").read_text()).items()
}
MAX_BYTES, TIMEOUT_SECONDS = 200_000_000, 120  # Per case, including compilation.
NUMBERS = [0, -1, 1, 2, 7, 0.5, -0.5, 10**6, 2**31, 10**30, 10**400, 1e-320, 1e308, np.nan, np.inf]
STRINGS = ["", " ", "\0", "\ud800", "'", "noise", "x" * 5000, "{}", "[]", ".", ",", "dmy", "age"]
STRINGS += ["number", "category", "ordinal", "date", "location", "text", "id", "constant", "words"]
STRINGS += ["gower", "hamming", "cosine", "haversine", "correlation", "precomputed", "manhattan"]
OTHER_VALUES = [
    None,
    True,
    False,
    [],
    {},
    [[]],
    [None],
    {"array": "model.json"},
    {"record": "scale"},
]
SETTINGS = ["k", "method", "seed", "columns", "weights", "kinds", "metric", "per", "start", "eps"]
SETTINGS += ["describe", "row_weight", "min_size", "scale", "missing", "decimal", "like"]


def read_model_parts(path):
    """Return a model file's JSON content and its arrays by member name."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    content = json.loads(members.pop("model.json"))
    return content, {name: np.load(io.BytesIO(data)) for name, data in members.items()}


def serialize_array(array):
    np.save(data := io.BytesIO(), array)
    return data.getvalue()


def pack_model(content, arrays):
    """Return the bytes of a model file. A value of `arrays` may already be bytes."""
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in ({"model.json": json.dumps(content).encode()} | arrays).items():
            stored = member if isinstance(member, bytes) else serialize_array(member)
            archive.writestr(zipfile.ZipInfo(name), stored, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def iter_json_slots(value):
    """Yield each (container, key) in the JSON, except `encoder`, which could start a download."""
    keys = value if isinstance(value, dict) else range(min(len(value), 8))
    for key in keys:
        if key != "encoder":
            yield value, key
        if isinstance(value[key], dict | list):
            yield from iter_json_slots(value[key])


def corrupt_bytes(rng, data):
    data, offset = bytearray(data), rng.randrange(len(data))
    if rng.random() < 0.5:  # Target the headers, which declare sizes and methods.
        offset = rng.choice([*re.finditer(rb"PK|NUMPY|$", data)]).start() + rng.randrange(46)
    data[offset : offset + rng.choice([0, 1, 1, 4, 4, 4, len(data)])] = rng.choice(
        [b"", rng.randbytes(1), rng.randbytes(4), b"\xff\xff\xff\x7f", b"\0\0\0\0"]
    )
    return bytes(data)


def corrupt_json(rng, content, arrays):
    container, key = rng.choice(slots := list(iter_json_slots(content)))
    value = container[key]
    if rng.random() < 0.08:
        del container[key]
    elif rng.random() < 0.2:  # Swap two values of the same type.
        other, other_key = rng.choice(
            [slot for slot in slots if type(slot[0][slot[1]]) is type(value)]
        )
        container[key] = json.loads(json.dumps(other[other_key]))
        other[other_key] = json.loads(json.dumps(value))
    elif rng.random() < 0.1:
        container[key] = rng.choice(NUMBERS + STRINGS + OTHER_VALUES)
    elif isinstance(value, list):
        container[key] = rng.choice([[], value[1:], value[::-1], value * 2, value[:1] * len(value)])
    else:
        container[key] = rng.choice(
            STRINGS
            if isinstance(value, str)
            else OTHER_VALUES
            if isinstance(value, dict)
            else NUMBERS
        )


def corrupt_settings(rng, content, arrays):
    fields = content["model"]["fields"]
    changed = {rng.choice(SETTINGS): rng.choice(NUMBERS + STRINGS + OTHER_VALUES)}
    fields["settings"] = json.dumps(json.loads(fields["settings"]) | changed)


def corrupt_values(rng, content, arrays):
    array = arrays[rng.choice(list(arrays))]
    if array.dtype.kind == "i":
        value = rng.choice([-2, -1, 0, 1, 3, 99, 2**31 - 1, -(2**31)])
    else:
        value = rng.choice([0, -1, 1e-320, 1e-30, 1e30, 1e200, -1e308, np.nan, np.inf, -np.inf])
    with np.errstate(all="ignore"):
        array.flat[rng.choice([slice(None), rng.randrange(array.size)]) if array.size else []] = (
            value
        )


def corrupt_layout(rng, content, arrays):
    array = arrays[name := rng.choice(list(arrays))]
    axis, length = rng.randrange(array.ndim), rng.choice([0, 1, 2, 70])
    dtype = rng.choice(["<f2", "<f4", "<f8", ">f8", "<i4", "<i8", "<u1", "?", "<c16", "<U3", "O"])
    with np.errstate(all="ignore"):
        arrays[name] = rng.choice(
            [
                array.astype(dtype),
                array.astype("<f4" if array.dtype.kind == "f" else "<i4"),
                np.asfortranarray(array),
                array.T,
                array.ravel(),
                array[..., None],
                array.sum(),
                array.repeat(length, axis),
                np.delete(array, slice(1), axis),
                np.ones([length] * array.ndim, array.dtype),
            ]
        )


def corrupt_dimension(rng, content, arrays):
    """Resize one dimension in all arrays of a record, so that it stays self-consistent."""
    records = [
        container[key]
        for container, key in iter_json_slots(content)
        if key == "fields" and container["record"] != "model"
    ]
    names = re.findall(r"arrays/\d+\.npy", json.dumps(rng.choice(records)))
    if not names:
        return corrupt_dimension(rng, content, arrays)
    old_size = rng.choice(arrays[rng.choice(names)].shape)
    new_size = rng.choice([0, 1, max(old_size - 1, 0), old_size + 1, 3 * old_size])
    for name in names if old_size else ():
        indices = (
            np.arange(new_size) % old_size if n == old_size else np.arange(n)
            for n in arrays[name].shape
        )
        arrays[name] = arrays[name][np.ix_(*indices)]


def corrupt_member(rng, content, arrays):
    data = serialize_array(arrays.pop(name := rng.choice(list(arrays))))
    shape = rng.choice([(10**8,), (10**12,), (2**62, 4), (-1,), (10**9, 0), (0, 10**9), (10**30,)])
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(declared := io.BytesIO(), header)
    choices = [declared.getvalue(), declared.getvalue(), corrupt_bytes(rng, data), b""]
    arrays[name + "x" * (rng.random() < 0.1)] = rng.choice(
        [*choices, pack_model({}, {"a.npy": data})]
    )


MUTATORS = (
    [corrupt_json] * 8 + [corrupt_values] * 4 + [corrupt_layout] * 3 + [corrupt_dimension] * 2
)
MUTATORS += [corrupt_settings, corrupt_member, corrupt_bytes]


def build_corrupt_model(seed, fixture_names):
    """Return the name of a fixture, the mutator applied, and the corrupt file's bytes."""
    rng = random.Random(seed)
    name, mutator = rng.choice(fixture_names), rng.choice(MUTATORS)
    content, arrays = read_model_parts(FIXTURE_DIRECTORY / f"{name}.covey")
    if mutator is corrupt_bytes:
        return name, mutator, corrupt_bytes(rng, pack_model(content, arrays))
    mutator(rng, content, arrays)
    return name, mutator, pack_model(content, arrays)


def run_case(seed, directory, fixture_names=tuple(TABLES)):
    """Return the outcome. Raise on anything but an InputError or a valid result."""
    name, mutator, data = build_corrupt_model(seed, fixture_names)
    (path := Path(directory, "corrupt.covey")).write_bytes(data)
    outcome = "rejected on load"
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            tracemalloc.start()
            try:
                model = covey.load(path)
            finally:
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                assert peak < MAX_BYTES
            outcome = "rejected on assign"
            assigned = model.assign(TABLES[name])
            summary = assigned.write(Path(directory, "assigned"), overwrite=True)
            if mutator is corrupt_settings:
                covey.cluster(TABLES[name], like=model)
    except covey.InputError:
        return outcome
    json.dumps(summary, allow_nan=False)
    assert set(assigned.labels) <= {-1, *model.record.ids}
    for scores in (assigned.confidence, assigned.unusual):
        assert len(scores) == len(assigned.labels) and ((scores >= 0) & (scores <= 1)).all()
    return "assigned"


def main(seconds=60, first_seed=0):
    outcomes, deadline = Counter(), time.monotonic() + seconds
    faulthandler.enable()
    with TemporaryDirectory() as directory:
        for seed in itertools.takewhile(
            lambda _: time.monotonic() < deadline, itertools.count(first_seed)
        ):
            # Identifies the case after a crash or hang.
            print(seed, end="\r", file=sys.stderr)
            faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
            try:
                outcomes[run_case(seed, directory)] += 1
            except Exception as error:
                frames = [
                    f for f in traceback.extract_tb(error.__traceback__) if "covey" in f.filename
                ]
                frame = (frames or traceback.extract_tb(error.__traceback__))[-1]
                print(f"seed {seed}: {Path(frame.filename).name}:{frame.lineno} {error!r:.150}")
                outcomes["FAILED"] += 1
    print(dict(outcomes))
    return int("FAILED" in outcomes)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
