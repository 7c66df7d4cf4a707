"""What estimators need in order to run on a cluster or a device."""

import copy
from typing import Any, Self

from sklearn.base import BaseEstimator

from sparsuit._runtime.stored import Stored


class RunsAnywhere(Stored, BaseEstimator):
    """A Dask client is a live connection: clones share it, and pickles leave it out."""

    client: Any

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"client": None}

    def __sklearn_clone__(self) -> Self:
        return BaseEstimator.__sklearn_clone__(copy.copy(self)).set_params(client=self.client)
