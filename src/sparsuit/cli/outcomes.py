"""What `select` predicts: an amount, a count, classes, or the time to an event."""

import re
from typing import Any, NamedTuple

# Headings that suggest a follow-up time, and whether it ended in the event.
_TIME = re.compile(r"time|surv|follow|durat|days|weeks|months|years|\b(os|pfs|dfs|rfs)\b", re.IGNORECASE)
_EVENT = re.compile(r"event|status|censor|dead|death|died|relapse|recur|delta", re.IGNORECASE)
# Fewer rows than this give no held-out score worth reading.
_FEWEST_ROWS = 10


class Outcome(NamedTuple):
    kind: str  # "amount", "count", "class" or "time"
    y: Any
    extras: dict[str, Any]  # for `fit`, each with a value for every row
    classes: list[Any] | None = None

    @property
    def description(self) -> str:
        if self.classes is not None:
            return f"the log odds of {self.classes[1]!r}" if len(self.classes) == 2 else f"{len(self.classes)} classes"
        return {"amount": "a linear model", "count": "the log rate", "time": "Cox's log hazard"}[self.kind]

    def estimator(self, structure: Any, **options: Any) -> Any:
        import sparsuit

        if self.kind in ("amount", "count"):
            return sparsuit.StructuredRegressor(
                structure, loss="auto" if self.kind == "amount" else "poisson", **options
            )
        return (sparsuit.StructuredClassifier if self.kind == "class" else sparsuit.StructuredSurvival)(
            structure, **options
        )

    def folds(self, count: int) -> list[tuple[Any, Any]]:
        """Shuffled, and dealt so that each has its share of every class, or of the events."""
        import numpy as np

        order = np.random.default_rng(0).permutation(len(self.y))
        order = order[np.argsort(self._strata[order], kind="stable")]
        tests = [np.sort(order[first::count]) for first in range(min(count, len(order)))]
        return [(np.setdiff1d(order, test), test) for test in tests]

    @property
    def _strata(self) -> Any:
        return self.y[:, 0] if self.kind == "time" else self.y if self.kind == "class" else self.y > self.y.min()

    def held_out(self, model: Any, X: Any, n_folds: int, n_jobs: int | None) -> dict[str, float]:
        """Scores of predictions that are each made without their row. None, if there are too few rows."""
        import numpy as np
        from sklearn.base import clone
        from sklearn.utils import _safe_indexing

        from sparsuit._runtime.chunks import run_each

        counts = np.sort(np.unique(self._strata, return_counts=True)[1])
        is_too_few = counts[-2] < 2 if self.kind == "class" else np.count_nonzero(self._strata) < 3
        if len(self.y) < _FEWEST_ROWS or is_too_few:
            return {}

        def predicted(fold: tuple[Any, Any]) -> Any:
            train, test = fold
            weights = np.bincount(train, minlength=len(self.y)) * self.extras.get("sample_weight", 1)
            fitted = (
                clone(model)
                .set_params(n_jobs=1, progress=False)
                .fit(X, self.y, **self.extras | {"sample_weight": weights})
            )
            exposure = {"exposure": self.extras["exposure"][test]} if "exposure" in self.extras else {}
            is_binary = len(self.classes or ()) == 2
            return (fitted.decision_function if is_binary else fitted.predict)(_safe_indexing(X, test), **exposure)

        folds = self.folds(n_folds)
        predictions = np.concatenate(run_each(predicted, folds, n_jobs=n_jobs, progress=True))
        return self._scores(predictions[np.argsort(np.concatenate([test for _, test in folds]))])

    def _scores(self, predictions: Any) -> dict[str, float]:
        from sklearn import metrics

        from sparsuit.metrics import concordance

        weights = self.extras.get("sample_weight")
        if self.kind == "time":
            return {"concordance": concordance(self.y[:, 0], self.y[:, 1], predictions, weights)}
        if self.kind == "count":
            return {"deviance explained": metrics.d2_tweedie_score(self.y, predictions, sample_weight=weights, power=1)}
        if self.classes is None:
            return {"R^2": metrics.r2_score(self.y, predictions, sample_weight=weights)}
        if len(self.classes) > 2:
            return {"accuracy": metrics.accuracy_score(self.y, predictions, sample_weight=weights)}
        accuracy = metrics.accuracy_score(self.y, predictions > 0, sample_weight=weights)
        return {"accuracy": accuracy, "AUC": metrics.roc_auc_score(self.y, predictions, sample_weight=weights)}

    def predictions(self, model: Any, X: Any, exposure: Any) -> dict[str, Any]:
        if self.classes is None:
            return {
                "risk" if self.kind == "time" else "prediction": model.predict(
                    X, **({} if exposure is None else {"exposure": exposure})
                )
            }
        chances = model.predict_proba(X)
        columns = {
            f"probability_{self.classes[code]}": each for code, each in zip(model.classes_, chances.T, strict=True)
        }
        return {"prediction": [self.classes[code] for code in model.predict(X)]} | columns


def outcome_of(y: Any, name: str, kind: str | None, events: Any, extras: dict[str, Any]) -> Outcome:
    """With no `kind`, text or two distinct values are classes."""
    import numpy as np

    is_text = y.dtype.kind in "US"
    kind = kind or ("class" if is_text or len(np.unique(y)) == 2 else "amount")
    if kind != "class":
        if is_text:
            raise ValueError(f"this model needs numbers, but the target, {name}, holds text")
        return Outcome(kind, np.column_stack([events, y]) if kind == "time" else y, extras)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) > max(len(y) / 2, 2):
        raise ValueError(
            f"the target, {name}, has {len(classes):,} different values in {len(y):,} rows, such as "
            f"{str(classes[0])!r}, so they are not classes; if they are amounts, write them as plain numbers"
        )
    return Outcome(kind, codes, extras, classes.tolist())


def events_in(cells: Any, column: str, value: str | None) -> Any:
    """Where they are `value`, or else 1."""
    import numpy as np

    from sparsuit.io.table import listed
    from sparsuit.structures.names import fold

    words = np.array([fold(f"{cell:g}" if isinstance(cell, float) else cell) for cell in cells.tolist()])
    if not (set(words) <= {"0", "1"} if value is None else fold(value) in words):
        found = listed(sorted(set(words.tolist())))
        raise ValueError(f"{column} holds {found}; say which of them is the event, as --event {column}=VALUE")
    return words == ("1" if value is None else fold(value))


def likely_event(target: str, names: list[str], selected: list[str]) -> str | None:
    """The column that probably says whether a time ended in the event."""
    candidates = names if _TIME.search(target.replace("_", " ")) else selected
    return next((name for name in candidates if _EVENT.search(name)), None)
