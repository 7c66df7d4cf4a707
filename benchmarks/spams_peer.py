"""SPAMS at its best.

Its bundled OpenBLAS misjudges new CPUs: some settings are slow, and some give empty answers in
float32. So it runs in one process for each setting, and the fastest right answer counts.
"""

import functools
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from threadpoolctl import threadpool_limits

CORES = ("SkylakeX", "Haswell", "Zen")


@functools.cache
def _worker(core):
    return ProcessPoolExecutor(1, get_context("spawn"), os.putenv, ("OPENBLAS_CORETYPE", core))


def _call(name, arguments, options, threads):
    import spams

    with threadpool_limits(threads):
        seconds = []
        while sum(seconds) < 1e-3:  # the first call after a pause is cold
            start = time.perf_counter()
            result = getattr(spams, name)(*arguments, **options, numThreads=threads)
            seconds.append(time.perf_counter() - start)
        return result, min(seconds)


def usable_cores():
    return CORES if np._core._multiarray_umath.__cpu_features__["AVX512_SKX"] else CORES[1:]


def run_on(core, name, arguments, options, threads=1):
    """The result, and the seconds that it took."""
    return _worker(core).submit(_call, name, arguments, options, threads).result()


def spams_runner(name, *arguments, is_right, threads=1, **options):
    """A function that runs SPAMS once and returns its result and the seconds that it took."""
    arguments = [np.asfortranarray(each) if getattr(each, "ndim", 0) == 2 else each for each in arguments]

    def run(core):
        return run_on(core, name, arguments, options, threads)

    trials = {core: run(core) for core in usable_cores()}
    right = {core: seconds for core, (result, seconds) in trials.items() if is_right(result)}
    assert right, f"spams.{name} disagrees under every setting"
    return lambda: run(min(right, key=right.get))
