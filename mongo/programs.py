"""Finding a program on this machine, or installing conda-forge's build of it once."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from experiment import folders
from experiment.errors import ServiceError


def find_or_install(program: str, package: str, version: str) -> Path:
    """`program` from PATH, or else from a conda-forge package in the user's cache."""
    if on_path := shutil.which(program):
        return Path(on_path).absolute()
    prefix = folders.cache() / "programs" / f"{package}-{version}"
    installed, complete = prefix / "bin" / program, prefix / ".complete"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (complete.exists() and installed.exists()):
            shutil.rmtree(prefix, ignore_errors=True)
            _install(f"{package} {version}.*", prefix)
            complete.touch()
    return installed


def _install(spec: str, prefix: Path) -> None:
    import rattler
    from rich.console import Console

    console = Console(stderr=True, highlight=False, markup=False)
    downloads = Path(f"{prefix}.downloads")

    async def install() -> None:
        with console.status("Choosing packages"):
            records = await rattler.solve(
                ["conda-forge"],
                [spec],
                gateway=rattler.Gateway(cache_dir=downloads),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
        await rattler.install(
            records, target_prefix=prefix, cache_dir=downloads, show_progress=console.is_terminal
        )

    console.print(f"Installing {spec} from conda-forge into {prefix}, once.", soft_wrap=True)
    try:
        # A thread of its own, because a notebook's main thread already runs an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, install()).result()
    except Exception as error:  # rattler's errors have no common base.
        raise ServiceError(
            f"Could not install {spec} from conda-forge: {error}\n"
            "Check the network, or install it yourself and put it on PATH."
        ) from error
    shutil.rmtree(downloads, ignore_errors=True)
