import io
import os
import pickle
import tracemalloc
from collections import OrderedDict
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support.damage import damaged, damages

from edbench_datasets.errors import InputError
from edbench_datasets.sources.ed5.records import density_of, is_record
from edbench_datasets.sources.pickles import dict_items

PROTOCOLS = st.integers(0, 5)
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | arrays.arrays(st.sampled_from(["<f4", ">f8", "<i8", "?"]), arrays.array_shapes(min_side=0, max_side=3))
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner, max_size=3)
    ),
    max_leaves=6,
)


def record(n_points=4):
    return {
        "mol": {"x": np.array([1, 1]), "coords": np.eye(2, 3, dtype=np.float32)},
        "electronic_density": {"coords": np.ones((n_points, 3), np.float32), "density": np.ones(n_points)},
    }


def read(content):
    return dict(dict_items(io.BytesIO(content), is_record))


@given(st.dictionaries(st.text(max_size=3) | st.integers(), VALUES, max_size=3), PROTOCOLS)
def test_it_reads_what_pickle_reads(value, protocol):
    np.testing.assert_equal(read(pickle.dumps(value, protocol)), value)


@pytest.mark.parametrize("protocol", range(6))
def test_records_with_shared_parts_and_either_memory_order(protocol):
    first = {"extra": np.arange(6.0).reshape(2, 3).T, "scalar": np.float32(0.5)} | record()
    value = {"1": first, "2": record() | {"mol": first["mol"]}, "3": first}
    np.testing.assert_equal(read(pickle.dumps(value, protocol)), value)


def test_numpy_1_names_are_admitted():
    content = pickle.dumps({"1": record()}, 3).replace(b"numpy._core", b"numpy.core")
    np.testing.assert_equal(read(content), {"1": record()})


def test_nothing_that_the_file_names_is_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for protocol in range(6):
        with pytest.raises(InputError, match=r"asks for '\w+\.mkdir'"):
            read(pickle.dumps({"1": MakesFolder()}, protocol))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"1": np.array([None])}, "only numbers and text"),
        (OrderedDict(), "asks for 'collections.OrderedDict'"),
        ([1], "holds a list, not a dict"),
        ({((1,),): 2}, "nested tuples"),
    ],
)
def test_other_objects_are_refused(value, message):
    with pytest.raises(InputError, match=message):
        read(pickle.dumps(value))


def test_memory_holds_one_record_at_a_time():
    stream = io.BytesIO(pickle.dumps({str(index): record(5000) for index in range(200)}))
    tracemalloc.start()
    n_records = sum(1 for _ in dict_items(stream, is_record))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_records == 200
    assert peak < len(stream.getvalue()) / 10


@settings(max_examples=200)
@given(damages, PROTOCOLS)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of escapes in damaged protocol-0 strings
def test_a_damaged_pickle_is_read_or_refused(changes, protocol):
    with suppress(InputError):
        for value in read(damaged(pickle.dumps({"1": record(), "2": record()}, protocol), changes)).values():
            density = density_of(value, 0.05)
            assert density.positions.shape == (len(density.atomic_numbers), 3)
            assert np.isfinite(density.cloud.points).all()
