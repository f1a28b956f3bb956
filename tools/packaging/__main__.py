"""Makes a relocatable archive and a conda package of the built binary."""

import argparse
import os
import re
import shutil
import sys
from pathlib import Path

from tools.packaging.formats import make_archive, make_conda_package, sha256
from tools.packaging.toolchain import ROOT, Failure

BINARY = Path(os.environ.get("TWINCOMMIT_BINARY") or ROOT / "build/release/twincommit")


def project_version() -> str:
    [version] = re.findall(r"^project\(twincommit VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text(), re.M)
    return str(version)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument(
        "--output",
        type=Path,
        default=ROOT / "build/dist",
        metavar="FOLDER",
        help="where to put them, in place of earlier ones (default: build/dist)",
    )
    folder = parser.parse_args().output
    channel = folder / "twincommit-channel"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(channel, ignore_errors=True)
    for earlier in folder.glob("twincommit-*-linux-x86_64.tar.gz"):
        earlier.unlink()

    version = project_version()
    made = [make_archive(BINARY, version, folder), make_conda_package(BINARY, version, channel)]
    (folder / "SHA256SUMS").write_text("".join(f"{sha256(p)}  {p.relative_to(folder)}\n" for p in made))
    for path in made:
        print(f"{path} ({path.stat().st_size / 2**20:.0f} MiB)")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
