from .pursuit.omp import omp as omp
from .pursuit.result import SparseFit as SparseFit

__version__: str
