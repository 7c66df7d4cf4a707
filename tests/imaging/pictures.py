"""Small images, and how near an estimate is to one."""

import io

import numpy as np
import pywt.data
from PIL import Image

CAMERA = pywt.data.camera().reshape(128, 4, 128, 4).mean(axis=(1, 3))
SMALL = CAMERA[16:80, 32:96]
COLOUR = np.stack([CAMERA, 0.8 * CAMERA + 20, 0.5 * CAMERA], axis=-1)[:60, 30:101]
VOLUME = 200.0 * (np.sum((np.indices((20, 24, 18)) - 10) ** 2, axis=0) < 50)
RADII = np.hypot(*np.ogrid[-32:32, -32:32])


def psnr(truth, estimate):
    return 20 * np.log10(255 / np.sqrt(np.mean(np.abs(truth - estimate) ** 2)))


def as_jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(np.clip(image, 0, 255).round().astype(np.uint8)).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))
