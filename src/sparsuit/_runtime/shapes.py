"""Which axis of an array holds an image's colours. The solvers and the file readers must agree on it."""

# Red, green, blue and opacity.
_MOST_COLOURS = 4


def split_shape(shape: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    """The sides, and the number of colours."""
    return (shape[:-1], shape[-1]) if len(shape) > 2 and shape[-1] <= _MOST_COLOURS else (shape, 1)
