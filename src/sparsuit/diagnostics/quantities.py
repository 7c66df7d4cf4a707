"""Results that say how far they can be trusted."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Quantity:
    """A number, and the side on which it errs. `float(...)` gives the value.

    Attributes
    ----------
    value : float
        The number.
    kind : "exact", "underestimate" or "overestimate"
        How it stands to the true value.
    """

    value: float
    kind: Literal["exact", "underestimate", "overestimate"] = "exact"

    @property
    def exact(self) -> bool:
        return self.kind == "exact"

    def __float__(self) -> float:
        return self.value


@dataclass(frozen=True)
class Condition:
    """A sufficient condition, `left < right`. It is true only if it is guaranteed.

    Estimates always err in the condition's favour, so a failure is certain but a pass is not.

    Attributes
    ----------
    left, right : float
        The two sides.
    exact : bool
        Whether both are exact.
    """

    left: float
    right: float
    exact: bool = True

    @property
    def margin(self) -> float:
        return self.right - self.left

    @property
    def guaranteed(self) -> bool:
        return bool(self.exact and self.margin > 1e-9)

    @property
    def verdict(self) -> str:
        """One of "guaranteed", "not met", or "undecided" if it passes on estimates."""
        return "guaranteed" if self.guaranteed else "undecided" if self.margin > 1e-9 else "not met"

    def __bool__(self) -> bool:
        return self.guaranteed

    def __repr__(self) -> str:
        return f"<Condition {self.verdict}: {self.left:.4g} < {self.right:.4g}, margin {self.margin:.3g}>"
