"""The experiments of Huang, Zhang and Metaxas (2011), with the budgets and blocks of the authors' release."""

import numpy as np
import paper_baselines as baselines
import pywt.data
from common import foregrounds, header, row, timed
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

import sparsuit
from sparsuit import datasets
from sparsuit.metrics import relative_error

LINE = sparsuit.Line(512)
TRIPLES = [range(max(at - 1, 0), min(at + 2, 512)) for at in range(512)]
RATIOS = np.arange(2, 5.1, 0.5)


def line_methods(n_nonzero, budget, n_steps):
    return {
        "OMP": lambda A, y: sparsuit.omp(A, y, n_nonzero).coef,
        "Lasso": lambda A, y: baselines.lasso(A, y, n_steps),
        **{f"Group Lasso {size}": lambda A, y, size=size: baselines.group_lasso(A, y, size) for size in (2, 4, 8, 16)},
        "StructOMP": lambda A, y: sparsuit.struct_omp(A, y, LINE, budget=budget, blocks=TRIPLES).coef,
        "recover": lambda A, y: sparsuit.recover(A, y, LINE).coef,
    }


def sweep(methods, draw, values, n_trials, axes, xlabel, published):
    """Draw mean errors, and times if there is a second axes. Print them beside the paper's."""
    results = np.empty((len(methods), len(values), n_trials, 2))
    for column, trial in np.ndindex(len(values), n_trials):
        A, y, error_of = draw(values[column], trial, np.random.default_rng([column, trial]))
        for at, solve in enumerate(methods.values()):
            estimate, seconds = timed(lambda solve=solve, A=A, y=y: solve(A, y))
            results[at, column, trial] = error_of(estimate), seconds
    header(xlabel, *(f"{value:g}" for value in values))
    for name, result in zip(methods, results, strict=True):
        errors, spread = result[..., 0].mean(axis=1), result[..., 0].std(axis=1) / np.sqrt(n_trials)
        style = {"linewidth": 2.5 if name in ("StructOMP", "recover") else 1, "label": name}
        colour = axes[0].errorbar(values, np.maximum(errors, 1e-3), spread, **style)[0].get_color()
        for ax in axes[1:]:
            ax.semilogy(values, np.median(result[..., 1], axis=1), **style)
        row(
            name,
            *(
                f"{error:.3f}" + (f" ± {by:.3f}" if name == "StructOMP" else "")
                for error, by in zip(errors, spread, strict=True)
            ),
        )
        if name in published:
            axes[0].plot(values, np.maximum(published[name], 1e-3), "x", color=colour)
            row(f"*{name}, published*", *(f"*{error:.3f}*" for error in published[name]))
    print()
    axes[0].set(xlabel=xlabel, ylabel="Error (crosses: published)", yscale="log")
    for ax in axes[1:]:
        ax.set(xlabel=xlabel, ylabel="Seconds")


def with_legend(page):
    page.figure.legend(*page.figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)


def strong_draw(m, noise, rng):
    x, A = (datasets.strongly_sparse_line(random_state=rng), datasets.gaussian_matrix(int(m), 512, random_state=rng))
    return A, A @ x + noise * rng.standard_normal(len(A)), x


def scored(A, y, x):
    return A, y, lambda estimate: relative_error(x, estimate)


def example(page, name, methods, A, y, x):
    for ax, (title, solve) in zip(page.panels(2, 4, 1.9).flat, methods.items(), strict=True):
        estimate = solve(A, y)
        ax.plot(x, color="0.75", linewidth=2)
        ax.plot(estimate, linewidth=0.6)
        ax.set_title(f"{title}: {relative_error(x, estimate):.3f}")
    page.save(name)


def strong_line(page):
    methods = line_methods(64, 136, 150)
    example(page, "strong_example", methods, *strong_draw(160, 0.01, np.random.default_rng(0)))
    methods |= {
        "Overlapping group Lasso": baselines.overlapping_group_lasso,
        "Model CoSaMP": lambda A, y: baselines.model_cosamp(A, y, 64, 4),
    }
    axes, n_trials = page.panels(1, 3, 3.8), page.trials(100, 4)
    published = {
        "OMP": [1.321, 1.209, 1.129, 0.855, 0.538, 0.414, 0.281],
        "Lasso": [0.891, 0.804, 0.662, 0.407, 0.073, 0.059, 0.046],
        "Group Lasso 4": [0.511, 0.263, 0.102, 0.052, 0.043, 0.043, 0.043],
        "StructOMP": [0.179, 0.038, 0.031, 0.028, 0.024, 0.023, 0.021],
        "Overlapping group Lasso": [0.684, 0.388, 0.121, 0.065, 0.043, 0.037, 0.033],
        "Model CoSaMP": [1.080, 0.595, 0.021, 0.019, 0.017, 0.015, 0.015],
    }
    sweep(
        methods,
        lambda ratio, _, rng: scored(*strong_draw(64 * ratio, 0.01, rng)),
        RATIOS,
        n_trials,
        axes[:2],
        "Measurements a nonzero",
        published,
    )
    published = {"Lasso": [0.626, 0.690, 0.751, 0.825, 0.892], "StructOMP": [0, 0.159, 0.327, 0.484, 0.668]}
    sweep(
        methods,
        lambda noise, _, rng: scored(*strong_draw(192, noise, rng)),
        np.linspace(0, 0.2, 5),
        page.trials(50, 3),
        axes[2:],
        "Noise",
        published,
    )
    with_legend(page)
    page.save("strong_line")


def weak_line(page):
    x, methods = datasets.weakly_sparse_line(), line_methods(32, 68, 100)

    def draw(m, noise, rng):
        A = datasets.gaussian_matrix(int(m), 512, random_state=rng)
        return A, A @ x + noise * rng.standard_normal(len(A)) / np.sqrt(m), x

    example(page, "weak_example", methods, *draw(48, 0.01, np.random.default_rng(0)))
    published = {
        "OMP": [0.271, 0.103, 0.061, 0.043, 0.034, 0.029, 0.027],
        "Lasso": [0.330, 0.197, 0.129, 0.091, 0.067, 0.054, 0.043],
        "StructOMP": [0.024, 0.017, 0.014, 0.013, 0.013, 0.012, 0.012],
    }
    sweep(
        methods,
        lambda ratio, _, rng: scored(*draw(32 * ratio, 1e-5, rng)),
        RATIOS,
        page.trials(100, 4),
        page.panels(1, 2),
        "Measurements a nonzero",
        published,
    )
    with_legend(page)
    page.save("weak_line")


def wavelet_tree(page):
    image, tree = (
        pywt.data.camera()[64:320, 128:384].reshape(64, 4, 64, 4).mean(axis=(1, 3)),
        sparsuit.WaveletTree((64, 64)),
    )
    x = pywt.coeffs_to_array(pywt.wavedec2(image, "haar", "periodization"))[0].ravel()
    x[0] = 0  # the mean is handed to every method, and counts in the error's denominator
    ancestors = [
        [node for node in (at, tree.parents[at], tree.parents[tree.parents[at]]) if node > 0] for at in range(1, 4096)
    ]
    methods = {
        "OMP": lambda A, y: sparsuit.omp(A, y, 1133).coef,
        "Lasso": lambda A, y: baselines.lasso(A, y, 1200),
        "StructOMP": lambda A, y: sparsuit.struct_omp(A, y, tree, budget=1145, blocks=ancestors).coef,
        "recover": lambda A, y: sparsuit.recover(A, y, tree).coef,
    }

    def draw(ratio, _, rng):
        A = datasets.gaussian_matrix(int(1133 * ratio), 4096, random_state=rng)
        return A, A @ x, lambda estimate: np.linalg.norm(estimate - x) / np.linalg.norm(image)

    shown = slice(None, None, 6 if page.quick else 2)
    published = {
        "OMP": [0.239, 0.196, 0.142, 0.089, 0.049, 0.032, 0.026],
        "Lasso": [0.168, 0.144, 0.127, 0.112, 0.100, 0.091, 0.084],
        "StructOMP": [0.163, 0.110, 0.060, 0.036, 0.030, 0.027, 0.025],
    }
    sweep(
        methods,
        draw,
        np.arange(1.25, 2.8, 0.25)[shown],
        page.trials(3, 1),
        page.panels(1, 2),
        "Measurements a nonzero",
        {name: each[shown] for name, each in published.items()},
    )
    with_legend(page)
    page.save("wavelet_tree")


def background(page):
    frames, grid = foregrounds(page.data)[:, ::2, ::2].reshape(60, -1, 3), sparsuit.Grid((60, 80))
    frames = frames[np.argsort(np.abs(frames.any(axis=2).sum(axis=1) - 297))]  # nearest to the paper's 297 pixels
    crosses = grid.adjacency + sparse.eye_array(4800)

    def draw(ratio, trial, rng):
        x = frames[trial]
        A = [datasets.gaussian_matrix(int(ratio * x.any(axis=1).sum()), 4800, random_state=rng) for _ in range(3)]
        return (
            (A, x.any(axis=1)),
            np.column_stack([each @ channel for each, channel in zip(A, x.T, strict=True)]),
            lambda found: relative_error(x, found),
        )

    def apart(solve):
        return lambda given, y: np.column_stack(
            [solve(A, channel, given[1]) for A, channel in zip(given[0], y.T, strict=True)]
        )

    def struct_omp(A, y, support, **options):
        return sparsuit.struct_omp(A, y, grid, budget=grid.complexity(support), blocks=crosses, **options).coef

    def group_lasso(given, y):
        A = given[0]
        joint = LinearOperator(
            (y.size, 14_400),
            lambda x: np.concatenate([each @ x.ravel()[at::3] for at, each in enumerate(A)]),
            lambda r: np.column_stack(
                [each.T @ part for each, part in zip(A, np.split(r.ravel(), 3), strict=True)]
            ).ravel(),
        )
        return baselines.group_lasso(joint, y.T.ravel(), 3).reshape(-1, 3)

    by_channel = {
        "OMP": apart(lambda A, y, support: sparsuit.omp(A, y, int(support.sum())).coef),
        "Lasso": apart(lambda A, y, _: baselines.lasso(A, y, 1000)),
        "StructOMP": apart(struct_omp),
        "recover": apart(lambda A, y, _: sparsuit.recover(A, y, grid).coef),
    }
    jointly = {
        "OMP": lambda given, y: sparsuit.omp(given[0], y, int(given[1].sum()), shared_support=True).coef,
        "Lasso": group_lasso,
        "StructOMP": lambda given, y: struct_omp(given[0], y, given[1], shared_support=True),
        "recover": lambda given, y: sparsuit.recover(given[0], y, grid, shared_support=True).coef,
    }
    axes, ratios, shown = page.panels(1, 2), np.array([2.0, 3, 4]), slice(None, None, 3 if page.quick else 1)
    published = [
        {"OMP": [1.465, 1.252, 1.0], "Lasso": [0.995, 0.830, 0.563], "StructOMP": [0.439, 0.091, 0.033]},
        {"OMP": [1.206, 0.048, 0.012], "Lasso": [0.717, 0.153, 0.001], "StructOMP": [0.194, 0.024, 0.001]},
    ]
    for ax, methods, figures, title in zip(
        axes, (by_channel, jointly), published, ("Each colour alone", "Colours jointly"), strict=True
    ):
        sweep(
            methods,
            draw,
            ratios[shown],
            page.trials(2, 1),
            [ax],
            f"{title}: measurements a nonzero",
            {name: each[shown] for name, each in figures.items()},
        )
    with_legend(page)
    page.save("background")


SECTIONS = (strong_line, weak_line, wavelet_tree, background)
