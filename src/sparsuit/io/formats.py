"""Tell a file's format from its name, and say in one line why a file cannot be read."""

import contextlib
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SAVE_AS_TABLE = "save the table as CSV or Parquet"
# Formats that users hold and that are not read: their suffixes, their name, and a way out.
_NOT_READ = [
    (".xls .xlsb", "an older or binary Excel workbook", "save it as .xlsx"),
    (".ods .numbers", "an OpenDocument or Numbers spreadsheet", "save it as .xlsx"),
    (".rds .rda .rdata", "an R data file", "write it with write.csv"),
    (".sav .zsav .por", "an SPSS file", _SAVE_AS_TABLE),
    (".dta", "a Stata file", _SAVE_AS_TABLE),
    (".sas7bdat .xpt", "a SAS file", _SAVE_AS_TABLE),
    (".pkl .pickle .joblib .pt .pth", "a pickle, which can run code", "save the array as .npy"),
    (".h5 .hdf5 .hdf .nc .loom .gctx", "an HDF or NetCDF file", "save the array as .npy or .h5ad"),
    (".zarr .safetensors .fits", "a Zarr, safetensors or FITS file", "save the array as .npy"),
    (".json .jsonl .ndjson .yaml .yml", "a JSON or YAML file", _SAVE_AS_TABLE),
    (".xml .html .htm .graphml .xgmml .gexf .gml", "a markup file", _SAVE_AS_TABLE),
    (".pdf .doc .docx", "a document", _SAVE_AS_TABLE),
    (".sqlite .sqlite3 .db .duckdb", "a database", _SAVE_AS_TABLE),
    (".zip .tar .tgz .7z .rar .zst", "an archive", "unpack it"),
    (".vcf .bcf .bgen .pgen", "a genotype file", "export dosages as a table"),
    (".dcm .dicom", "a DICOM file", "convert it to NIfTI or TIFF"),
    (".nrrd .mha .mhd .czi .nd2 .lif", "a scanner's or microscope's own file", "convert it to NIfTI or TIFF"),
    (".heic .heif .avif .jp2 .jxl .exr .psd .svg .dng .cr2 .nef", "a kind of image", "convert it to TIFF or PNG"),
    (".mp4 .avi .mov .mkv .wav .mp3", "a video or sound file", "save the frames or samples as .npy"),
]
#: The modules that open compressed files, by suffix.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


def suffix_of(path: Path) -> str:
    """The suffix that names the format, in lower case and under any compression."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def split_source(source: str | Path) -> tuple[Path, str | None]:
    """The file in `FILE` or `FILE:NAME`, and the name."""
    file, _, name = str(source).rpartition(":")
    return (Path(file), name) if file and not Path(source).exists() and Path(file).is_file() else (Path(source), None)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Refuse a file that is absent or of a format that is not read. Make any failure name the file."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    for suffixes, name, advice in _NOT_READ:
        if suffix_of(path) in suffixes.split():
            raise ValueError(f"{path} is {name} ({suffix_of(path)}), which sparsuit does not read; {advice}")
    try:
        yield
    except Exception as error:  # each library has errors of its own for a damaged file
        if isinstance(error, ValueError | OSError) and str(path) in str(error):
            raise
        raise ValueError(f"{path} cannot be read as a {suffix_of(path) or 'text'} file: {error}") from error


def import_extra(module: str, extra: str, path: Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ValueError(f"reading {path} needs {module}; install sparsuit's {extra} extra") from None
