"""Images and volumes: reconstruction from measurements, denoising and inpainting."""

from sparsuit.imaging.coded_patches import patches
from sparsuit.imaging.denoise import denoise, estimate_noise
from sparsuit.imaging.inpaint import inpaint
from sparsuit.imaging.instruments import deblur, enlarge, from_kspace
from sparsuit.imaging.operators.camera import blur, downsampling, mosaic
from sparsuit.imaging.operators.fourier import (
    coil_sampling,
    fourier_sampling,
    nonuniform_sampling,
    random_sampling,
    variable_density_mask,
)
from sparsuit.imaging.operators.tomography import tomography
from sparsuit.imaging.reconstruct import Reconstruction, reconstruct, solve
from sparsuit.imaging.sinograms import from_sinogram

__all__ = [
    "Reconstruction",
    "blur",
    "coil_sampling",
    "deblur",
    "denoise",
    "downsampling",
    "enlarge",
    "estimate_noise",
    "fourier_sampling",
    "from_kspace",
    "from_sinogram",
    "inpaint",
    "mosaic",
    "nonuniform_sampling",
    "patches",
    "random_sampling",
    "reconstruct",
    "solve",
    "tomography",
    "variable_density_mask",
]
