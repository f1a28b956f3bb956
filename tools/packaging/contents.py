"""Lays out the files of a package."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from tools.packaging.toolchain import (
    PATCHELF,
    PREFIX,
    ROOT,
    STRIP,
    Package,
    all_libraries,
    installed,
    owner,
    run,
)

SHARE = Path("share/twincommit")

_SHIPPED_FILES = ("README.md", "CHANGELOG.md", "twincommit.schema.json")
_SHIPPED_FOLDERS = ("deploy", "docs")
# Their code is in the binary, though it loads no library of theirs.
_HEADER_ONLY = ("cli11", "cpp-httplib", "libboost-headers", "nlohmann_json")


def _forget_prefix(file: Path) -> None:
    """Makes the paths into the build environment lead to a folder that does not exist.

    OpenSSL, Kerberos, SASL and libpq would load settings and plug-ins from there, and on another machine
    that place may be anybody's. Slashes pad the new name, so no string moves.
    """
    content = file.read_bytes()
    for prefix in {os.fsencode(PREFIX), os.fsencode(PREFIX.resolve())}:
        content = content.replace(prefix, b"/nowhere".rjust(len(prefix), b"/"))
    file.write_bytes(content)


def _copy_stripped(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    run(STRIP, "--strip-unneeded", "-o", copy, source)
    copy.chmod(0o755)
    _forget_prefix(copy)


def _write_licences(tree: Path, packages: Iterable[Package]) -> None:
    folder = tree / SHARE / "licenses"
    index = ["The conda-forge packages whose code is included, with their version, build and licence."]
    index += ["Each one's recipe, in its conda-forge feedstock, names its source.", ""]
    for package in sorted(set(packages), key=lambda package: package.name):
        index.append(f"{package.name} {package.version} {package.build}: {package.licence}")
        for name, source in package.licence_files().items():
            copy = folder / package.name / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
    (folder / "INDEX.txt").write_text("\n".join(index) + "\n")


def lay_out(tree: Path, binary: Path, *, with_libraries: bool) -> None:
    """The program finds its libraries in `lib` beside `bin`, whoever puts them there."""
    program = tree / "bin/twincommit"
    _copy_stripped(binary, program)
    # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH, and holds for the libraries' libraries too.
    run(PATCHELF, "--force-rpath", "--set-rpath", "$ORIGIN/../lib", program)

    libraries = all_libraries(binary) if with_libraries else set()
    for library in libraries:
        _copy_stripped(PREFIX / "lib" / library, tree / "lib" / library)
    _write_licences(tree, [*map(owner, libraries), *(installed()[name] for name in _HEADER_ONLY)])

    for name in _SHIPPED_FILES:
        shutil.copyfile(ROOT / name, tree / SHARE / name)
    for name in _SHIPPED_FOLDERS:
        shutil.copytree(ROOT / name, tree / SHARE / name)
