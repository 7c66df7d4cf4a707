"""The experiments of Dyer, Sankaranarayanan and Baraniuk (2013)."""

import numpy as np
from common import face_pairs, header, load, row
from scipy import sparse
from sklearn.preprocessing import normalize

import sparsuit
from sparsuit import datasets, diagnostics, metrics, plot
from sparsuit._runtime.hardware import Hardware
from sparsuit.clustering.basis_pursuit import l1_express
from sparsuit.clustering.graphs import nearest


def neighbor_codes(X, count):
    columns = nearest(X, count, absolute=True, hardware=Hardware())[0]
    return sparse.csr_array(
        (np.ones(columns.size), columns.ravel(), np.arange(len(X) + 1) * columns.shape[1]), (len(X),) * 2
    )


def pruned_codes(X, dimension):
    """OMP run to an exact fit, counting only the coefficients that end up nonzero."""
    return abs(sparsuit.self_express(X, 2 * dimension)) > 1e-8


SELECTORS = {"OMP": sparsuit.self_express, "Neighbors": neighbor_codes}


def success(select, dimension, overlap, n_points, n_coded, kind="orthoblock", common=None):
    """The share of points with exact feature selection, over enough draws for `n_coded` points."""
    bases = datasets.bases_with_spectrum(datasets.model_spectrum(kind, dimension, overlap))
    draws = (
        datasets.points_on_bases(bases, n_points, overlap=overlap, common=common, random_state=seed)
        for seed in range(-(-n_coded // (2 * n_points)))
    )
    return np.mean([metrics.exact_feature_selection_rate(select(X, dimension), y) for X, y in draws])


def default_accuracy(X, y):
    return metrics.clustering_accuracy(y, sparsuit.SubspaceClustering(2, progress=False).fit_predict(X))


def boundary(shares, rates):
    """The overlap at which success first falls through one half."""
    return f"{np.interp(-0.5, -np.minimum.accumulate(rates), shares):.2f}"


def phases(page):
    axes, n_coded = page.panels(2, 3), page.trials(1000, 200)
    logs, energies = (np.array([0, -0.53, -0.98, -1.5, -2.03, -2.93]), np.array([0.1, 0.4, 0.7, 0.8, 0.9, 0.98]))
    published = {
        20: ([0.17, 0.5, 0.61, 0.7, 0.77, 0.83], [0.82, 0.84, 0.82, 0.78, 0.68, 0.44]),
        50: ([0.17, 0.48, 0.57, 0.65, 0.69, 0.77], [0.76, 0.78, 0.71, 0.67, 0.55, 0.44]),
    }
    for panels, (k, (by_ratio, by_energy)) in zip(axes, published.items(), strict=True):
        overlaps = np.arange(0, k + 1, k // 10)
        grids = [
            [[success(select, k, q, round(k / np.exp(log)) + 1, n_coded) for q in overlaps] for log in logs]
            for select in SELECTORS.values()
        ]
        grids.append(
            [[success(SELECTORS["OMP"], k, q, 10 * k, n_coded, common=tau) for q in overlaps] for tau in energies]
        )
        for ax, grid, values, name, ylabel in zip(
            panels,
            grids,
            (logs, logs, energies),
            ("OMP", "Neighbors", "OMP"),
            ("ln(dimension / points)",) * 2 + ("Norm of the common part",),
            strict=True,
        ):
            plot.phase_diagram(overlaps / k, values, grid, xlabel="Overlap ratio", ylabel=ylabel, ax=ax).set_title(
                f"{name}, dimension {k}"
            )
        panels[0].plot(by_ratio, logs, "rx")
        panels[2].plot(by_energy, energies, "rx")
        header(f"Dimension {k}, log of the ratio", *map(str, logs))
        row("*Published*", *(f"*{each}*" for each in by_ratio))
        row("OMP", *(boundary(overlaps / k, rates) for rates in grids[0]))
        row("Neighbors", *(boundary(overlaps / k, rates) for rates in grids[1]))
        if k == 20:  # other readings of the paper
            for name, select, base in [
                ("OMP, base-10 logarithm", SELECTORS["OMP"], 10),
                ("OMP to an exact fit", pruned_codes, np.e),
                ("Both", pruned_codes, 10),
            ]:
                sizes = (round(k / base**log) + 1 for log in logs)
                row(
                    name,
                    *(
                        boundary(overlaps / k, [success(select, k, q, size, n_coded) for q in overlaps])
                        if size < page.trials(2500, 700)
                        else ""
                        for size in sizes
                    ),
                )
        print()
        header(f"Dimension {k}, common norm", *map(str, energies))
        row("*Published*", *(f"*{each}*" for each in by_energy))
        row("OMP", *(boundary(overlaps / k, rates) for rates in grids[2]))
        print()
    page.save("phases")


def spectra(page):
    published = {
        "orthoblock": {"OMP": [0.993, 0.741, 0.077, 0], "Neighbors": [0.930, 0.459, 0.056, 0]},
        "lorentzian": {"OMP": [0.999, 0.998, 0.998, 0.995], "Neighbors": [0.974, 0.971, 0.951, 0.865]},
        "exponential": {"OMP": [0.996, 0.983, 0.918, 0.65], "Neighbors": [0.958, 0.748, 0.373, 0.025]},
    }
    first, *axes = page.panels(1, 4)
    plot.cross_spectra({kind: datasets.model_spectrum(kind, 20, 20) for kind in published}, ax=first)
    overlaps = np.arange(0, 21, 5)
    header("Ours (published), at overlap ratio", *map(str, overlaps[1:] / 20))
    for ax, (kind, figures) in zip(axes, published.items(), strict=True):
        for name, select in (SELECTORS | {"OMP to an exact fit": pruned_codes}).items():
            rates = [success(select, 20, q, 100, page.trials(4000, 400), kind) for q in overlaps]
            theirs = figures.get(name, figures["OMP"])
            ax.plot(
                overlaps[1:] / 20,
                theirs if name in figures else [np.nan] * 4,
                "x",
                color=ax.plot(overlaps / 20, rates, label=name)[0].get_color(),
            )
            row(
                f"{kind}, {name}", *(f"{ours:.2f} (*{each:.2f}*)" for ours, each in zip(rates[1:], theirs, strict=True))
            )
        scores = [
            default_accuracy(
                *datasets.points_on_bases(datasets.bases_with_spectrum(datasets.model_spectrum(kind, 20, q)), 100)
            )
            for q in overlaps
        ]
        ax.plot(overlaps / 20, scores, "k--", label="Default: accuracy")
        row(f"{kind}, the default's accuracy", *(f"{each:.2f}" for each in scores[1:]))
        ax.set(title=kind, xlabel="Overlap ratio", ylabel="Exact feature selection")
    axes[1].legend(fontsize="small")
    page.save("spectra")


def faces(page):
    X, y = load(page.data, "yaleb")
    first, *axes = page.panels(1, 5, 2.8)
    bases = [np.linalg.svd(normalize(X[y == person]).T, full_matrices=False)[0][:, :9] for person in range(4)]
    plot.cross_spectra(
        {f"People 0 and {other}": diagnostics.cross_spectrum(bases[0], bases[other]) for other in (1, 2, 3)}, ax=first
    )
    for ax, affinity in zip(axes, ("omp", "l1", "neighbors", "auto"), strict=True):
        plot.affinity(
            sparsuit.SubspaceClustering(2, affinity=affinity).fit(X[y < 2]).affinity_matrix_, y[y < 2], ax=ax
        ).set_title(affinity)
    page.save("faces")


def table(page):
    published = {
        "omp": [(55.48, 55.91, 1.43, 0.78), (39.74, 39.06, 4.91, 3.13), (21.27, 18.36, 10.18, 6.25)],
        "l1": [(73.48, 75.0, 3.69, 0.78), (52.5, 53.13, 13.65, 6.25), (28.78, 28.13, 20.14, 18.75)],
        "neighbors": [(60.71, 62.5, 22.03, 15.63), (39.5, 39.68, 37.42, 42.19), (14.89, 12.5, 39.63, 40.63)],
    }
    coders = {
        "omp": sparsuit.self_express,
        "l1": lambda X, count: l1_express(X, count, n_jobs=1),
        "neighbors": neighbor_codes,
    }
    header("Ours (published), %", "Mean EFS", "Median EFS", "Mean error", "Median error")
    for at, n_images in enumerate((64, 32, 16)):
        results, errors = {name: [] for name in coders}, []
        for X, y in face_pairs(page.data, n_images, page.trials(1, 20)):
            points = np.linalg.qr(normalize(X).T, mode="r").T  # the same angles in fewer features
            for name, code in coders.items():
                model = sparsuit.SubspaceClustering(
                    2, affinity=name, n_nonzero=5, refine=False, laplacian="unnormalized", n_jobs=1
                )
                results[name].append(
                    (
                        metrics.exact_feature_selection_rate(code(points, 5), y),
                        1 - metrics.clustering_accuracy(y, model.fit_predict(points)),
                    )
                )
            errors.append(100 * (1 - default_accuracy(X, y)))
        for name, found in results.items():
            ours = 100 * np.column_stack([np.mean(found, axis=0), np.median(found, axis=0)]).ravel()
            row(
                f"{n_images} images, {name}",
                *(f"{mine:.2f} (*{theirs:.2f}*)" for mine, theirs in zip(ours, published[name][at], strict=True)),
            )
        row(f"{n_images} images, the default", "", "", f"{np.mean(errors):.2f}", f"{np.median(errors):.2f}")


SECTIONS = (phases, spectra, faces, table)
