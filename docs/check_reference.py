"""Check every public name's docstring with numpydoc, and those of the estimators' methods."""

import inspect
import sys
from collections.abc import Iterator

from numpydoc.validate import validate

import sparsuit

MODULES = "imaging", "diagnostics", "datasets", "metrics", "io", "plot"
ESTIMATORS = "OMPCoder", "DictionaryLearner", "SubspaceClustering"
ESTIMATORS += "StructuredRegressor", "StructuredClassifier", "StructuredSurvival"
MAIN = *ESTIMATORS, "omp", "struct_omp", "recover", "self_express", "denoise", "inpaint", "reconstruct"

# A docstring with known sections; every parameter described, and no other; and a described result.
SECTIONS = {"GL06", "GL07", "GL08"}
PARAMETERS = {"PR01", "PR02", "PR07"}
RESULT = {"RT01", "RT03"}
SEE_ALSO_AND_EXAMPLE = {"SA01", "EX01"}
# Users read these classes' attributes, and never make one.
RESULTS = "SparseFit", "StructuredFit", "Recovery", "Reconstruction", "Table", "Quantity", "Condition", "SubspaceReport"


def public_objects() -> Iterator[tuple[str, object]]:
    for module in sparsuit, *(getattr(sparsuit, name) for name in MODULES):
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value
    for estimator in ESTIMATORS:
        for name, method in inspect.getmembers(getattr(sparsuit, estimator), inspect.isfunction):
            if not name.startswith("_") and method.__module__.startswith("sparsuit"):
                yield f"sparsuit.{estimator}.{name}", method


def faults(path: str, value: object) -> Iterator[str]:
    name, wanted = path.rpartition(".")[2], SECTIONS | RESULT
    if name not in RESULTS:
        wanted |= PARAMETERS
    if name in MAIN:
        wanted |= SEE_ALSO_AND_EXAMPLE
        if "References\n" not in (value.__doc__ or ""):
            yield f"{path}: no References"
    yield from (f"{path}: {message}" for code, message in validate(path)["errors"] if code in wanted)


if __name__ == "__main__":
    sys.exit("\n".join(fault for each in public_objects() for fault in faults(*each)) or None)
