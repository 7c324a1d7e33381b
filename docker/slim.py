"""Make the environment that runs this script small. The Dockerfile runs it after installing.

It deletes what jointfit never uses, then imports all that it does. So a deletion too many fails the
build, and only those modules get bytecode.
"""

import importlib
import pkgutil
import shutil
import subprocess
import sysconfig
from pathlib import Path

PACKAGES = Path(sysconfig.get_path("platlib"))
UNUSED = [
    *(f"{name}/**/tests" for name in ("numpy", "pandas", "pyarrow", "scipy", "sklearn")),
    "pyarrow/include",
    "pyarrow/src",
    *(f"pyarrow/*{part}*.so*" for part in ("flight", "s3", "gcs", "azure")),
    # ONNX Runtime's C library. Its Python module holds a copy.
    "onnxruntime/capi/libonnxruntime.so*",
    *(f"*/**/*.{suffix}" for suffix in ("a", "c", "h", "pxd", "pxi", "pyx")),
]
#: What jointfit imports only once it is needed, and is slow to compile.
LATE_IMPORTS = [
    "alembic.command",
    "babel.dates",
    "celery.apps.worker",
    "kombu.transport.redis",
    "lightgbm",
    "narwhals",
    "rich.progress",
    "scipy.cluster.hierarchy",
    "sklearn.feature_extraction.text",
    "sklearn.metrics",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
]


def delete_unused() -> None:
    for pattern in UNUSED:
        for path in list(PACKAGES.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def delete_unread_languages() -> None:
    from jointfit.io.dates import LANGUAGES

    for path in PACKAGES.glob("babel/locale-data/*.dat"):
        if path.stem not in ("root", *LANGUAGES):
            path.unlink()


def strip_symbols() -> None:
    """The libraries that a wheel bundles are left alone: `strip` can damage a relinked file."""
    modules = [path for path in PACKAGES.glob("*/**/*.so") if ".libs" not in str(path)]
    subprocess.run(["strip", "--strip-unneeded", *modules], check=True)


def import_everything() -> None:
    for name in ("jointfit", "jointfit_app", "jointfit_worker", "jointfit_cli"):
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
    for name in LATE_IMPORTS:
        importlib.import_module(name)


if __name__ == "__main__":
    delete_unused()
    strip_symbols()
    delete_unread_languages()
    import_everything()
