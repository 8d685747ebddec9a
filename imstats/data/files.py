"""Outputs that have one writer at a time, and appear whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from imstats.errors import ImstatsError, require


@contextmanager
def claiming(path: Path, inputs: Iterable[Path] = ()) -> Iterator[None]:
    """Keep other runs off an output. Enter before long work, to refuse one that cannot be written.

    The system lifts the lock when its process ends, however that happens. Claims may be nested.
    """
    lock = FileLock(_beside(path, "lock"), is_singleton=True)
    with ExitStack() as undo:
        with _writing_errors(path):
            check_replaceable(path, inputs)
            for folder in reversed(Path(lock.lock_file).parents):
                if not folder.exists():
                    folder.mkdir(exist_ok=True)
                    undo.callback(_remove_if_empty, folder)
                require(folder.is_dir(), f"cannot write {path}: {folder.name} is not a folder")
            try:
                undo.enter_context(lock.acquire(blocking=False))
            except Timeout:
                raise ImstatsError(f"another run is writing {path}") from None
        if lock.lock_counter == 1:
            undo.callback(_remove_lock, Path(lock.lock_file))
        yield


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` if the block succeeds."""
    temporary = _beside(path, "partial")  # a fixed name, so that what a killed run left is reused
    with claiming(path), _writing_errors(path):
        try:
            temporary.unlink(missing_ok=True)
            yield temporary
            _move(temporary, Path(os.path.realpath(path)))
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def replacing_together(index: Path) -> Iterator[Path]:
    """Yield a temporary folder whose files move beside `index`, that one last, if all goes well."""
    folder = index.with_name(f".{index.name}.partial")
    with claiming(index), _writing_errors(index.parent):
        try:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            yield folder
            names = sorted((file.name for file in folder.iterdir()), key=index.name.__eq__)
            for name in names:
                check_replaceable(index.with_name(name))
            for name in names:
                _move(folder / name, index.with_name(name))
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _move(temporary: Path, path: Path) -> None:
    with temporary.open("rb+") as file:
        os.fsync(file.fileno())  # or a power cut could keep the name and lose the content
    if path.exists():
        shutil.copymode(path, temporary)
    temporary.replace(path)


def _beside(path: Path, ending: str) -> Path:
    target = Path(os.path.realpath(path))  # an output that is a link stays one
    return target.parent / f".{target.name}.{ending}"


def check_replaceable(path: Path, inputs: Iterable[Path] = ()) -> None:
    if path.exists():
        require(path.is_file(), f"the output {path} exists and is not a regular file")
        present = (each for each in inputs if each.exists())
        require(not any(map(path.samefile, present)), f"the output {path} is also an input")
        require(os.access(path, os.W_OK), f"cannot write {path}: it is read-only")


@contextmanager
def _writing_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ImstatsError(f"cannot write {path}: {error.strerror or error}") from error


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _remove_lock(path: Path) -> None:
    with suppress(OSError):  # on Windows it is still open, and filelock removes it
        path.unlink()
