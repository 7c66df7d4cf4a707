"""The devices that the tests run on: each that is installed."""

import os
import shutil

import array_api_strict
import pytest

from sparsuit._runtime.devices import Device
from sparsuit.pursuit.device import driver

NAMES = ["strict", "torch", "torch, fused", "cuda", "cuda, fused", "cupy", "cupy, fused"]
HAS_GPU = shutil.which("nvidia-smi") is not None
os.environ["TRITON_INTERPRET"] = str(int(not HAS_GPU))


def open_device(name, monkeypatch):
    library, _, fused = name.partition(", ")
    monkeypatch.setattr(driver, "_can_fuse", lambda _: bool(fused))
    if library == "strict":
        return Device(array_api_strict.empty(0, device=array_api_strict.Device("device1")))
    if library != "torch" and not HAS_GPU:
        pytest.skip("no GPU")
    if library == "torch" and fused and HAS_GPU:
        pytest.skip("Triton's interpreter stands in only where there is no GPU")
    if fused:
        pytest.importorskip("triton")
    if library == "cupy":
        return Device(pytest.importorskip("cupy").empty(0))
    return Device(pytest.importorskip("torch").empty(0, device="cuda" if library == "cuda" else "cpu"))
