"""Tell names from data where both can be numbers: wavelengths above spectra, or IDs beside samples."""

import math
import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.structures.names import fold

Verdict = Literal["names", "data", "doubtful"]

_NAME_HEADINGS = frozenset(["", "index", "name", "sample", "row.names", "rowname", "rownames", "unnamed: 0"])
# Not any word that ends so, since BID is a gene and LIPID a measurement.
_ID_HEADING = re.compile(
    r"(.*[ _.-])?(?i:id)(_REF)?|.*[a-z](ID|Id)|[IFU]ID|(?i:(sample|gene|patient|u?subj(ect)?|entrez)id)"
)
# Over whole numbers that seldom repeat, these head IDs. Over others, they could head a measurement.
_THING_HEADING = re.compile(
    r"(sample|subject|patient|participant|individual|mouse|animal|case|record|row|obs|gene|probe|entrez( ?gene)?)"
    r"([ _.-]?(no|nr|num|number|code|name|#)\.?)?|[ep]id|seqn|mrn|no\.?|nr\.?|#|\.\.\.1"
)
# Real names repeat now and then, as gene symbols do. Levels of a factor repeat far more.
_DISTINCT_SHARE = 0.6
# A pattern less likely than the first among data is no accident. Under the second, it needs other evidence too.
_UNLIKELY, _UNUSUAL = 1e-3, 0.05
# So few numbers can be far from the rest as the start of a decay is.
_FEW = 3


def heads_ids(heading: str) -> bool:
    return _ID_HEADING.fullmatch(heading) is not None


def heads_names(heading: str) -> bool:
    return fold(heading) in _NAME_HEADINGS or heads_ids(heading)


def may_head_names(heading: str) -> bool:
    return heads_names(heading) or bool(_THING_HEADING.fullmatch(fold(heading)))


def seldom_repeat(cells: Sequence[object] | Array) -> bool:
    return len(set(cells)) >= _DISTINCT_SHARE * len(cells) > 0


def are_whole(numbers: Array) -> bool:
    return bool(np.isfinite(numbers).all() and (numbers == np.round(numbers)).all())


def counts_rows(numbers: Array) -> bool:
    """Whether they are 0, 1, 2 and so on, or 1, 2, 3."""
    return len(numbers) > 1 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def numbers_are_names(heading: str, numbers: Array) -> bool:
    """For a table's first column."""
    if heads_ids(heading):
        return are_whole(numbers[~np.isnan(numbers)]) or seldom_repeat(numbers)
    if fold(heading) in _NAME_HEADINGS:
        return len(set(numbers)) == len(numbers) or (are_whole(numbers) and seldom_repeat(numbers))
    if fold(heading) in ("no", "case"):  # or nitric oxide, or a count of cases
        return are_whole(numbers) and bool((np.diff(numbers) > 0).all())
    return may_head_names(heading) and are_whole(numbers) and seldom_repeat(numbers)


def judge_first_row(first: Array, others: Array, *, has_label: bool = False) -> Verdict:
    """Whether a row of numbers names the columns of the `others`. `has_label` is whether a word beside it says so.

    Names follow a pattern that data would seldom show: they rise, or rise evenly, or are distinct whole numbers.
    That alone could be a ramp in a dictionary, so they must also lie far from the data, or count up beyond it.
    """
    if len(first) < 2 or len(others) == 0 or not np.isfinite(first).all():
        return "data"
    with np.errstate(all="ignore"):
        chance = _chance_of_pattern(first, others)
        is_apart = _is_apart(first, others)
    counts_beyond = counts_rows(first) and first[-1] > np.fmax.reduce(others, axis=None) + 1
    if chance < _UNUSUAL and (has_label or (len(first) > _FEW and (is_apart or counts_beyond))):
        return "names"
    if len(first) == 2:
        return "doubtful" if chance < _UNLIKELY else "data"
    like_pandas = counts_rows(first) and first[0] == 0 and 2 * sum(map(_is_evenly_spaced, others)) < len(others)
    return "doubtful" if chance < _UNLIKELY or like_pandas or (is_apart and _is_monotone(first)) else "data"


def _chance_of_pattern(row: Array, others: Array) -> float:
    """That of its least likely pattern, among those that the other rows hardly ever show."""
    length, known = len(row), others[np.isfinite(others)]
    whole_share = (np.sum(known == np.round(known)) + 1) / (known.size + 2)
    patterns = [
        (_is_monotone, 2 / math.factorial(min(length, 20))),
        (_is_evenly_spaced, float(max(len(np.unique(known)), 2)) ** (2 - length)),
        (lambda each: are_whole(each) and len(set(each)) == length, whole_share**length),
    ]
    return min(
        (chance for holds, chance in patterns if holds(row) and 10 * sum(map(holds, others)) < len(others)), default=1.0
    )


def _is_monotone(row: Array) -> bool:
    return bool((np.diff(row) > 0).all() or (np.diff(row) < 0).all())


def _is_evenly_spaced(row: Array) -> bool:
    return _is_monotone(row) and bool(np.ptp(np.diff(row)) <= 0.02 * np.abs(np.diff(row)).min())  # but for rounding


def _is_apart(row: Array, others: Array) -> bool:
    """Whether most of it lies farther outside the others' range than that range is wide."""
    known = others[np.isfinite(others)]
    if known.size < 3:
        return False
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    width = np.maximum(high - low, np.median(np.abs(known - np.median(known))))
    return bool(np.mean((row > high + width) | (row < low - width)) > 0.75)
