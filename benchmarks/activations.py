"""A dictionary for a language model's activations, beside a top-k sparse autoencoder that gets the same time."""

import pydoc
import time
from pydoc_data.topics import topics

import numpy as np
import torch
from common import header, row, run_sections

from sparsuit import DictionaryLearner, OMPCoder

N_TOKENS, N_TESTED, N_ATOMS, N_NONZERO = 200_000, 10_000, 4096, 32
CONTEXT, LAYER = 128, 3
# Left to itself the learner goes on for many times as long.
N_ROUNDS = 66


def activations(cache):
    """distilgpt2's residual stream on Python's own manual, centred. A context's first token is an outlier."""
    if not (path := cache / "distilgpt2.npy").exists():
        from transformers import AutoModel, AutoTokenizer

        manuals = [
            pydoc.plain(pydoc.render_doc(name))
            for name in ("os", "decimal", "argparse", "logging", "asyncio", "unittest")
        ]
        words = " ".join([*topics.values(), *manuals]).split()
        tokens = AutoTokenizer.from_pretrained("distilbert/distilgpt2")(" ".join(words), return_tensors="pt").input_ids[
            0
        ]
        contexts = tokens.unfold(0, CONTEXT, CONTEXT)[: -(-(N_TOKENS + N_TESTED) // (CONTEXT - 1))]
        model = AutoModel.from_pretrained("distilbert/distilgpt2")
        model.h, model.ln_f = model.h[:LAYER], torch.nn.Identity()
        with torch.no_grad():
            X = torch.cat(
                [model(part, use_cache=False).last_hidden_state[:, 1:] for part in contexts.split(16)]
            ).numpy()
        cache.mkdir(parents=True, exist_ok=True)
        np.save(path, np.random.default_rng(0).permutation(X).reshape(-1, X.shape[2]))  # whole contexts are held out
    X = np.load(path)
    X -= X.mean(axis=0)
    return X[N_TESTED:] / X.std(), X[:N_TESTED] / X.std()


def autoencoder(train, seconds, rate):
    """As in Gao et al. (2024): tied at the start, unit decoder rows, Adam. The rate falls over the last fifth."""
    decoder = torch.nn.functional.normalize(torch.randn(N_ATOMS, train.shape[1])).requires_grad_()
    encoder, bias = (0.3 * decoder.detach()).requires_grad_(), torch.zeros(train.shape[1], requires_grad=True)
    adam, start = torch.optim.Adam([decoder, encoder, bias], rate, fused=True), time.perf_counter()

    def reconstruct(X):
        values, chosen = ((X - bias) @ encoder.T).topk(N_NONZERO)
        return torch.nn.functional.embedding_bag(chosen, decoder, per_sample_weights=values.relu(), mode="sum") + bias

    while (done := (time.perf_counter() - start) / seconds) < 1:
        batch = torch.from_numpy(train[np.random.default_rng().integers(len(train), size=512)])
        adam.param_groups[0]["lr"] = rate * min(5 * (1 - done), 1)
        adam.zero_grad()
        (reconstruct(batch) - batch).square().mean().backward()
        adam.step()
        decoder.data = torch.nn.functional.normalize(decoder.data)
    return reconstruct, decoder.detach().numpy()


def unexplained(given):
    torch.set_num_threads(1)
    train, test = activations(given.cache)
    header("Method", "Time, s", "Unexplained variance, %")

    def report(name, seconds, fitted):
        row(name, seconds, float(100 * np.sum((fitted - test) ** 2) / np.sum(test**2)))

    def coded(atoms):
        return OMPCoder(atoms, N_NONZERO, sparse_output=True, n_jobs=1).transform(test) @ atoms

    start = time.perf_counter()
    atoms = DictionaryLearner(N_ATOMS, N_NONZERO, max_iter=N_ROUNDS, n_jobs=1).fit(train).components_
    report("sparsuit", seconds := time.perf_counter() - start, coded(atoms))

    def trial_error(rate):
        reconstruct, _ = autoencoder(train, seconds / 5, rate)
        return float((reconstruct(torch.from_numpy(train[:2000])).detach() - torch.from_numpy(train[:2000])).norm())

    rate = min((1e-3, 2e-3, 4e-3, 8e-3), key=trial_error)
    reconstruct, decoder = autoencoder(train, seconds, rate)
    report(f"Top-k autoencoder, at a rate of {rate}", seconds, reconstruct(torch.from_numpy(test)).detach().numpy())
    report("Its decoder, with codes by `omp`", seconds, coded(decoder))


if __name__ == "__main__":
    run_sections(__doc__, {"unexplained": unexplained})
