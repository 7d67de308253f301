"""Finding a program on this machine, or installing it once from conda-forge or npm."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from filelock import FileLock

from experiment import folders
from experiment.errors import ServiceError

_NODE_VERSION = "26"
_NPM_OPTIONS = (
    *("--ignore-scripts", "--no-audit", "--no-fund"),
    *("--no-update-notifier", "--loglevel=error"),
)


def find_or_install(program: str, package: str, version: str) -> Path:
    """`program` from PATH, or else from a conda-forge package in the user's cache."""
    if on_path := shutil.which(program):
        return Path(on_path).absolute()
    install = partial(install_from_conda_forge, f"{package} {version}.*")
    return installed_once(f"programs/{package}-{version}", f"bin/{program}", install)


def npm_package(
    name: str,
    version: str,
    *,
    unused: tuple[str, ...] = (),
    prepare: Callable[[Path], None] = lambda _: None,
) -> tuple[Path, Path]:
    """Node, and the package's folder in the user's cache. `prepare` gets that when it is new.

    Left out are the packages that it bundles, and dependencies whose names start with `unused`.
    """
    npm = find_or_install("npm", "nodejs", _NODE_VERSION)
    beside = npm.with_name("node")
    node = beside if beside.exists() else find_or_install("node", "nodejs", _NODE_VERSION)
    environment = os.environ | {"PATH": f"{node.parent}{os.pathsep}{os.environ.get('PATH', '')}"}

    def install(prefix: Path) -> None:
        def run(*command: str | Path) -> None:
            done = subprocess.run(command, cwd=package, env=environment, stdout=subprocess.DEVNULL)
            if done.returncode:
                raise ServiceError(f"Could not install {name}. Check the network and the disk.")

        print(f"Installing {name} {version} from npm into {prefix}, once.", file=sys.stderr)
        (package := prefix / name).mkdir(parents=True)
        options = ("--prefix", str(package), *_NPM_OPTIONS)
        run(npm, "pack", *options, f"{name}@{version}")
        packed, manifest = package / f"{name}-{version}.tgz", package / "package.json"
        run("tar", "-xzof", packed.name, "--strip-components=1", "--exclude=*/node_modules/*")
        packed.unlink()
        facts = json.loads(manifest.read_bytes())
        needed = {k: x for k, x in facts["dependencies"].items() if not k.startswith(unused)}
        lists = {"dependencies": needed, "devDependencies": {}, "optionalDependencies": {}}
        manifest.write_text(json.dumps(facts | lists))
        run(npm, "install", "--omit=optional", *options)
        prepare(package)

    return node, installed_once(f"programs/{name}-{version}", name, install)


def installed_once(folder: str, wanted: str, install: Callable[[Path], None]) -> Path:
    """The path `wanted` in a folder of the cache, which `install` makes unless it is whole."""
    prefix = folders.cache() / folder
    installed, complete = prefix / wanted, prefix / ".complete"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (complete.exists() and installed.exists()):
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix)
            complete.touch()
    return installed


def install_from_conda_forge(spec: str, prefix: Path) -> None:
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
