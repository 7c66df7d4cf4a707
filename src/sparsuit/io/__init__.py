"""Users' files: tables, matrices, gene sets and images. Nothing is ever unpickled."""

from sparsuit.io.gmt import read_gmt
from sparsuit.io.images import read_image, write_image
from sparsuit.io.read import read_matrix, read_table
from sparsuit.io.structures import read_structure
from sparsuit.io.table import Table
from sparsuit.io.write import write_table

__all__ = [
    "Table",
    "read_gmt",
    "read_image",
    "read_matrix",
    "read_structure",
    "read_table",
    "write_image",
    "write_table",
]
