import json

import numpy as np
import pytest
from processes import on_two_ranks
from training.two_ranks import METHODS, TRUTH, train_each


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    on_two_ranks(train_each, folder)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("name", ["auto", "stack", *METHODS])
def test_ranks_end_with_the_same_weights_and_row_state(outcomes, name):
    assert outcomes[0][name] == outcomes[1][name]
    assert np.mean(np.argmax(outcomes[0][name]["probabilities"], 1) == TRUTH) > 0.8


def test_cdr_ranks_the_gradient_of_the_whole_batch(outcomes):
    shared, alone = (outcomes[0][name]["probabilities"] for name in ("linear", "linear alone"))
    np.testing.assert_allclose(shared, alone, atol=1e-4)
