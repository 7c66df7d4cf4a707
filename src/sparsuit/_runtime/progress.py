"""What a long job shows at a terminal: a bar or a count of steps, and a word while kernels compile."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

# A job that ends sooner shows nothing.
_DELAY_SECONDS = 1
_step_counter: ContextVar[Any] = ContextVar("step_counter", default=None)
# One entry for each job that is being watched. Kernels compile on other threads than their job's.
_watched: list[None] = []


def is_shown(progress: bool) -> bool:
    return progress and os.isatty(2)


def with_bar[Result](finished: Iterable[Result], chunks: list[slice]) -> Iterator[Result]:
    """The results of consecutive chunks, under a bar that counts their items."""
    with _watching(), _bar(total=chunks[-1].stop, unit="", unit_scale=True) as bar:
        for chunk, result in zip(chunks, finished, strict=True):
            bar.update(chunk.stop - chunk.start)
            yield result


@contextlib.contextmanager
def counting_steps(progress: bool) -> Iterator[None]:
    """For a job whose length is not known: show how often this thread has called `count_step`."""
    if not is_shown(progress):
        yield
        return
    with _watching(), contextlib.ExitStack() as bars:
        # Made at the first step, since it costs as much as a small job, which takes none.
        token = _step_counter.set(functools.cache(lambda: bars.enter_context(_bar(unit=" steps", miniters=1))))
        try:
            yield
        finally:
            _step_counter.reset(token)


def is_counting() -> bool:
    return _step_counter.get() is not None


def count_step() -> None:
    if (counter := _step_counter.get()) is not None:
        counter().update()


def announce_compiling() -> None:
    if _watched:
        _say_once("Compiling. That takes up to a minute, and later runs reuse the result.")


@functools.cache
def _say_once(line: str) -> None:
    from tqdm import tqdm

    tqdm.write(line, file=sys.stderr)


def _bar(**style: Any) -> Any:
    from tqdm import tqdm

    return tqdm(delay=_DELAY_SECONDS, leave=False, **style)


@contextlib.contextmanager
def _watching() -> Iterator[None]:
    _watched.append(None)
    try:
        yield
    finally:
        _watched.pop()
