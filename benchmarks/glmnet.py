"""R's glmnet, through `Rscript` on the path. Its time is taken inside R."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

_PREAMBLE = """
suppressMessages(library(glmnet))
set.seed(0)
load_matrix <- function(name, n_rows) matrix(readBin(name, "double", file.size(name) / 8), n_rows)
response <- function(y) switch(family, cox = survival::Surv(y[, 2], y[, 1]), multinomial = factor(y), drop(y))
X <- if (file.exists("starts")) {
    sparseMatrix(i = c(load_matrix("rows", 1)) + 1, p = c(load_matrix("starts", 1)), x = c(load_matrix("X", 1)),
                 dims = c(n, p))
} else load_matrix("X", n)
"""
_FIT = """
y <- response(load_matrix("y", n))
invisible(glmnet(matrix(rnorm(60), 20), rnorm(20)))
seconds <- system.time(fit <- cv.glmnet(X, y, family = family, alpha = mixing, nfolds = 5))[["elapsed"]]
parts <- coef(fit, s = "lambda.min")
writeBin(c(seconds, unlist(lapply(if (is.list(parts)) parts else list(parts), as.vector))), "out")
"""
_ORDER = """
ys <- load_matrix("y", n)
entries <- sapply(seq(1, ncol(ys), width), function(first) {
    y <- response(ys[, first:(first + width - 1), drop = FALSE])
    path <- suppressWarnings(glmnet(X, y, family = family, nlambda = 200, lambda.min.ratio = 0.1, dfmax = 60))
    apply(as.matrix(path$beta) != 0, 1, function(is_in) c(path$lambda[is_in], 0)[1])
})
writeBin(c(entries), "out")
"""


def _run(script, X, y, family, **settings):
    arrays = {"X": X.data, "rows": X.indices, "starts": X.indptr} if sparse.issparse(X) else {"X": X}
    settings |= {"n": X.shape[0], "p": X.shape[1], "family": f'"{family}"'}
    with tempfile.TemporaryDirectory() as folder:
        for name, values in (arrays | {"y": y}).items():
            np.asarray(values, float).T.tofile(Path(folder, name))
        lines = "".join(f"{name} <- {value}\n" for name, value in settings.items())
        Path(folder, "job.R").write_text(lines + _PREAMBLE + script)
        subprocess.run(["Rscript", "job.R"], cwd=folder, check=True, capture_output=True)
        return np.fromfile(Path(folder, "out"))


def cross_validated(X, y, family, mixing):
    """At the best penalty of 5 folds: the coefficients, (n_features, n_outputs), the intercepts and the seconds."""
    found = _run(_FIT, X, y, family, mixing=mixing)
    parts = found[1:].reshape(-1, X.shape[1] + (family != "cox")).T
    return parts[-X.shape[1] :], 0.0 if family == "cox" else parts[0], found[0]


def entry_penalties(X, ys, family):
    """For each outcome, the penalty at which each feature first enters the lasso's path; 0 if it is late."""
    stacked = np.column_stack(ys)
    return _run(_ORDER, X, stacked, family, width=stacked.shape[1] // len(ys)).reshape(len(ys), -1)
