"""MATLAB files with several structs."""

import numpy as np
import pytest
import scipy.io

from jointfit.errors import InputError
from tests.support.files import (
    saved,
    values,
)


@pytest.mark.parametrize("nest", [dict, lambda **structs: {"data": structs}])
def test_two_structs_are_refused_until_one_is_picked(read, encode, nest):
    train, test = ({"X": np.eye(3, 2) * k, "y": [1.5, 2, 3]} for k in (1, 5))
    files = {"a.mat": saved(lambda f: scipy.io.savemat(f, nest(train=train, test=test)))}
    with pytest.raises(InputError, match=r"train\.X and .*test\.X.*`variables`"):
        read(files)
    dataset = read(files, variables=["train"])
    assert values(dataset) == train["X"].tolist()
    assert encode(dataset, files, variables=["test"]) == test["X"].tolist()
    with pytest.raises(InputError, match="`variables` names variable 'valid'"):
        read(files, variables=["valid"])


def test_two_structs_that_name_their_fields_differently_are_refused(read):
    X, y = np.eye(3, 2), [1.5, 2, 3]
    structs = {"train": {"X": X, "y": y}, "test": {"data": X, "labels": y}}
    with pytest.raises(InputError, match=r"train\.X and test\.data"):
        read({"a.mat": saved(lambda file: scipy.io.savemat(file, structs))})
