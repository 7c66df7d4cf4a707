"""Which features and groups to name."""

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.selection.design import Design
from sparsuit.selection.doubt import Doubt
from sparsuit.selection.naming import Choice, Naming

# A member that has an effect in this share of the supports that hold it is there on its own merit.
_OWN_MERIT = 0.8


def short_list(
    naming: Naming, design: Design, best: Choice, doubt: Doubt, fdr: float | None
) -> tuple[Array, Array, int]:
    """Its features, without the kept ones; its groups, the surest first; and the number of its pieces."""
    probability = doubt.probability * (design.columns_of.sizes > 0)
    if fdr is None:
        features, groups = _likeliest(naming, best, probability, doubt)
    else:
        features, groups = np.sort(_discoveries(probability, fdr)), _discoveries(doubt.group_probability, fdr)
    naming.move_to(Choice(features, groups))
    return features, groups, len(groups) + int(naming.prior.support.totals["n_pieces"])


def _likeliest(naming: Naming, best: Choice, probability: Array, doubt: Doubt) -> tuple[Array, Array]:
    """The support with the shortest code, made to agree with the probabilities.

    It gains what is likelier in than out, and a member of each credible set. It loses a group's members that are
    mostly out, and features that are in only because nearly all are.
    """
    naming.move_to(best)
    is_listed = probability > 0.5
    own, membership = probability[best.features], doubt.membership[best.features]
    is_grouped, is_linked = (
        naming.prior.n_covering[best.features] > 0,
        naming.prior.support.n_touching[best.features] > 0,
    )
    is_paid_for = own > _OWN_MERIT * membership
    is_listed[best.features] |= np.where(is_grouped, membership > 0.5, is_paid_for | (is_linked & (own > 0)))
    for members in doubt.sets:
        is_listed[members[probability[members].argmax()]] |= not is_listed[members].any()
    features = np.flatnonzero(is_listed)
    if not naming.has_groups:
        return features, best.groups

    groups = np.union1d(best.groups, np.flatnonzero(doubt.group_probability > 0.5))
    naming.move_to(Choice(features, groups))
    holders, homes = naming.groups_of(features[naming.prior.n_covering[features] == 0])
    groups = np.union1d(groups[naming.prior.n_members[groups] > 0], holders[homes[homes >= 0]])
    return features, groups[np.argsort(-doubt.group_probability[groups], kind="stable")]


def _discoveries(probability: Array, fdr: float) -> Array:
    """The most whose mean chance of being false is at most `fdr`, in order. None is added only to fill that quota."""
    order = np.flatnonzero(probability >= min(0.5, 1 - fdr))
    order = order[np.argsort(-probability[order], kind="stable")]
    return order[np.cumsum(1 - probability[order]) <= fdr * np.arange(1, len(order) + 1) + 1e-12]
