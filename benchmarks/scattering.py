"""MNIST scattering features, made as the subspace clustering literature makes them."""

import numpy as np


def scattering_features(images, n_components=500):
    """Resize to 32 x 32, scatter with J = 3, scale each channel by its peak, and reduce by uncentred PCA."""
    from kymatio.scattering2d.frontend.numpy_frontend import ScatteringNumPy2D
    from PIL import Image

    scatter = ScatteringNumPy2D(J=3, shape=(32, 32))
    parts = []
    for batch in np.array_split(images, max(len(images) // 50, 1)):
        resized = np.stack([Image.fromarray(image).resize((32, 32), Image.BILINEAR) for image in batch])
        channels = scatter(resized.astype(np.float32) / 255).reshape(len(batch), -1, 16)
        parts.append((channels / np.abs(channels).max(axis=2, keepdims=True)).reshape(len(batch), -1).astype("f"))
    features = np.concatenate(parts)
    _, axes = np.linalg.eigh(sum(part.T.astype(float) @ part for part in np.array_split(features, 20)))
    return features @ axes[:, ::-1][:, :n_components].astype("f")
