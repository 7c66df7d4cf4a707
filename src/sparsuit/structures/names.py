"""Match the feature names in a structure to the columns of a data set."""

from collections.abc import Hashable, Sequence


def locate(
    names: Sequence[Hashable], feature_names: Sequence[str] | None
) -> tuple[dict[Hashable, int], list[Hashable]]:
    """Each column's index by name, and the `names` that no column has."""
    if feature_names is None:
        raise ValueError(f"the structure names its features, such as {names[0]!r}, but the data has no column names")
    places: dict[Hashable, int] = {}
    wanted = set(names)
    for place, name in enumerate(map(str, feature_names)):
        if places.setdefault(name, place) != place and name in wanted:
            raise ValueError(f"the structure names {name!r}, but the data has more than one column of that name")
    unmatched = [name for name in names if name not in places]
    if len(unmatched) == len(names):
        raise ValueError(
            f"none of the structure's {len(names)} feature names, such as {names[0]!r}, "
            f"is among the data's, such as {str(feature_names[0])!r}"
        )
    return places, unmatched
