"""The format version that pickles carry, so that a later release can open them."""

from typing import Any

#: Raise it when a stored class changes its attributes, give that class an `_upgrade`, and record new fixtures.
FORMAT_VERSION = 2
_STAMP = "_sparsuit_format"


class Stored:
    """A class whose pickles open in every later release. Those of version 1 have no stamp."""

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return (state or {}) | {_STAMP: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_STAMP, 1)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"this {type(self).__name__} was stored in format {version}, but this sparsuit reads formats up to "
                f"{FORMAT_VERSION}; upgrade sparsuit"
            )
        if version < FORMAT_VERSION:
            state = self._upgrade(state, version)
        getattr(super(), "__setstate__", vars(self).update)(state)  # scikit-learn checks its own version

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Today's attributes, from those of an older version."""
        return state
