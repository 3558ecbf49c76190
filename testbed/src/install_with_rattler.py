"""Installs one conda-forge package without micromamba. Arguments: download directory, prefix, package."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def main(downloads, prefix, package):
    gateway = Gateway(cache_dir=Path(downloads, "index"))
    records = await solve(["conda-forge"], [package], gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False)


asyncio.run(main(*sys.argv[1:]))
# Rattler's worker threads can crash the interpreter while it shuts down.
os._exit(0)
