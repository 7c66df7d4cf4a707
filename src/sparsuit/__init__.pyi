from .pursuit.omp import omp as omp
from .pursuit.result import SparseFit as SparseFit

__version__: str
from . import datasets as datasets
from .pursuit.struct_omp import StructuredFit as StructuredFit
from .pursuit.struct_omp import struct_omp as struct_omp
from .structures.base import Structure as Structure
from .structures.blocks import Blocks as Blocks
from .structures.blocks import Groups as Groups
from .structures.graphs import Graph as Graph
from .structures.graphs import Grid as Grid
from .structures.graphs import Line as Line
from .structures.random_field import RandomField as RandomField
from .structures.trees import Tree as Tree
from .structures.trees import WaveletTree as WaveletTree
from .structures.unstructured import Unstructured as Unstructured
from . import metrics as metrics
from .pursuit.self_express import self_express as self_express
from .clustering.graphs import Affinity as Affinity
from .estimators.clustering import SubspaceClustering as SubspaceClustering
from .estimators.coder import OMPCoder as OMPCoder
from . import imaging as imaging
from .recovery.recover import Recovery as Recovery
from .recovery.recover import recover as recover
from .estimators.selection import StructuredClassifier as StructuredClassifier
from .estimators.selection import StructuredRegressor as StructuredRegressor
