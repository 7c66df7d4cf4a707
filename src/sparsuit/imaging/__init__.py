"""Images and volumes: reconstruction from measurements, denoising and inpainting."""

from sparsuit.imaging.patches import denoise, estimate_noise, inpaint
from sparsuit.imaging.reconstruct import reconstruct
from sparsuit.imaging.sampling import fourier_sampling, random_sampling, variable_density_mask

__all__ = [
    "denoise",
    "estimate_noise",
    "fourier_sampling",
    "inpaint",
    "random_sampling",
    "reconstruct",
    "variable_density_mask",
]
