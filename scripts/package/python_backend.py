"""How pip builds Pleat: it runs make, and packs the Python package, the tools and the manual into a wheel."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# What a build needs, with its package on Debian and on Fedora.
PROGRAMS = {"cc": ("gcc", "gcc"), "make": ("make", "make"), "pkg-config": ("pkg-config", "pkgconf")}
LIBRARIES = {
    "hdf5": ("libhdf5-dev", "hdf5-devel"),
    "zlib": ("zlib1g-dev", "zlib-devel"),
    "libdeflate": ("libdeflate-dev", "libdeflate-devel"),
    "json-c": ("libjson-c-dev", "json-c-devel"),
    "libutf8proc": ("libutf8proc-dev", "utf8proc-devel"),
}


def setting(name: str) -> str:
    return re.findall(rf"^{name} := (.*)$", Path("Makefile").read_text(), re.MULTILINE)[0]


def check_system() -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")[0]
    missing = {name: sold for name, sold in PROGRAMS.items() if not shutil.which(compiler if name == "cc" else name)}
    for name in setting("PACKAGES").split():
        if "pkg-config" in missing or subprocess.run(["pkg-config", "--exists", name]).returncode:
            missing[name] = LIBRARIES[name]
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing["Python.h"] = ("python3-dev", "python3-devel")
    if missing:
        debian, fedora = (" ".join(packages) for packages in zip(*missing.values()))
        sys.exit(
            f"Pleat cannot be built without {', '.join(missing)}.\n"
            f"On Debian or Ubuntu: apt-get install {debian}\nOn Fedora: dnf install {fedora}"
        )


def metadata() -> bytes:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    lines = ["Metadata-Version: 2.1", "Name: pleat", f"Version: {setting('VERSION')}"]
    lines += [f"Summary: {project['description']}", f"Requires-Python: {project['requires-python']}"]
    lines += [f"Requires-Dist: {need}" for need in project["dependencies"]]
    for extra, needs in project["optional-dependencies"].items():
        lines += [f"Provides-Extra: {extra}", *(f'Requires-Dist: {need}; extra == "{extra}"' for need in needs)]
    lines += ["Description-Content-Type: text/markdown", "", ""]
    return "\n".join(lines).encode() + Path("README.md").read_bytes()


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None) -> str:
    check_system()
    build = Path(os.environ.get("PLEAT_BUILD", "build/wheel"))
    tools = [build / "bin" / source.stem for source in sorted(Path("tools").glob("*.c"))]
    settings = [
        f"BUILD={build}",
        f"BIN={build}/bin",
        f"PYTHON={sys.executable}",
        f"CFLAGS={os.environ.get('CFLAGS', '-O2')}",
    ]
    subprocess.run(
        ["make", "-s", f"-j{len(os.sched_getaffinity(0))}", *settings, "python", *map(str, tools)], check=True
    )

    stem, tag = f"pleat-{setting('VERSION')}", "cp310-abi3-" + re.sub("[-.]", "_", sysconfig.get_platform())
    paths = {f"pleat/{path.name}": path for path in sorted(build.glob("python/pleat/*.*"))}
    paths |= {f"{stem}.data/scripts/{path.name}": path for path in [*tools, *build.glob("bin/.pleat-mpi.so")]}
    paths |= {
        f"{stem}.data/data/share/man/man{page.suffix[1:]}/{page.name}": page
        for page in sorted(Path("man").glob("*.[1-8]"))
    }
    files = {name: path.read_bytes() for name, path in paths.items()}
    files[f"{stem}.dist-info/LICENSE"] = Path("LICENSE").read_bytes()
    files[f"{stem}.dist-info/METADATA"] = metadata()
    files[f"{stem}.dist-info/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: pleat\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    )
    record = [
        f"{name},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}\n"
        for name, data in files.items()
    ]
    files[f"{stem}.dist-info/RECORD"] = "".join([*record, f"{stem}.dist-info/RECORD,,\n"]).encode()
    with zipfile.ZipFile(Path(wheel_directory, wheel := f"{stem}-{tag}.whl"), "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if "/scripts/" in name else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    stem = f"pleat-{setting('VERSION')}"
    with tarfile.open(Path(sdist_directory, f"{stem}.tar.gz"), "w:gz") as archive:
        for path in "LICENSE Makefile README.md pyproject.toml data lib man scripts/package tools".split():
            archive.add(path, f"{stem}/{path}", filter=lambda entry: None if "__pycache__" in entry.name else entry)
        entry = tarfile.TarInfo(f"{stem}/PKG-INFO")
        entry.size = len(text := metadata())
        archive.addfile(entry, io.BytesIO(text))
    return f"{stem}.tar.gz"
