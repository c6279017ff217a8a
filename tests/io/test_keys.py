import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from steadfit.data.keys import fingerprint, row_keys
from steadfit.io.objects import as_examples
from steadfit.io.read import read_data


def test_keys_depend_on_the_inputs_alone():
    frame = pd.DataFrame({"a": [0.0, -0.0, 0.0, np.nan], "b": ["x", "x", "y", "y"]})
    keys = row_keys(as_examples(frame, [0, 1, 0, 1]))
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3
    assert all(re.fullmatch("a[0-9a-f]{15}", key) for key in keys)
    assert row_keys(as_examples(frame.iloc[::-1, ::-1])).tolist() == keys[::-1].tolist()


@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
def test_equal_vectors_share_a_key(container):
    keys = row_keys(as_examples(container([[0, 1], [1, 0], [0, 1]])))
    assert keys[0] == keys[2] != keys[1]


def test_images_are_keyed_by_content(pets):
    (pets / "dog/1.png").write_bytes((pets / "cat/0.png").read_bytes())
    keys = row_keys(read_data(pets))
    assert (keys[0], len(set(keys))) == (keys[4], 5)


def test_the_fingerprint_sees_labels_and_order():
    keys, labels = np.array(["a1", "a2"]), np.array([1, 2])
    assert fingerprint(keys, labels) == fingerprint(keys, np.array(["1", "2"]))
    assert fingerprint(keys, labels[::-1]) != fingerprint(keys, labels) != fingerprint(keys[::-1], labels)
