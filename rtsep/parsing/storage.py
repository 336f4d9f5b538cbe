"""Reading users' small text files, and writing any file whole or not at all, and never over an input."""

import collections
import contextlib
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from rtsep.errors import InputError

LARGEST_TEXT_BYTES = 1 << 20
DEEPEST_NESTING, MOST_YAML_VALUES = 20, 50_000

_guards: list[set[tuple[int, int]]] = []  # for each command that is running, the device and inode of all its inputs


def _identity(file: Path | int) -> tuple[int, int] | None:
    """The same for an ordinary file under any name, or as a descriptor."""
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(file)  # noqa: PTH116 - it may be a descriptor
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return None


@contextlib.contextmanager
def guarding_inputs() -> Iterator[None]:
    """While this lasts, no file that has been read can be written over or removed."""
    _guards.append(set())
    try:
        yield
    finally:
        _guards.pop()


def note_input(*files: Path | int) -> None:
    """Every reader calls this. A command calls it too, for files that it will read only after it starts to write."""
    for inputs in _guards:
        inputs.update(filter(None, map(_identity, files)))


def is_input(file: Path | int) -> bool:
    return any(_identity(file) in inputs for inputs in _guards)


def check_not_input(file: Path | int) -> None:
    if is_input(file):
        name = "Standard output" if isinstance(file, int) else file
        raise InputError(f"{name} is also an input, which it would replace. Choose another name.")


def _partial(path: Path) -> Path:
    check_not_input(path)
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file. Name a file, or - for a pipe.")
    partial = path.with_name(f"{path.stem[:100]}.{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        partial.touch()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return partial


def check_distinct(outputs: Iterable[Path]) -> None:
    for path, count in collections.Counter(path.resolve() for path in outputs).items():
        if count > 1:
            raise InputError(f"{path} is also another output, which it would replace. Choose another name.")


def check_writable(*outputs: Path) -> None:
    """Fail now, not after a long job."""
    check_distinct(outputs)
    for path in outputs:
        _partial(path).unlink()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file beside `path`, which takes its place if the block ends well."""
    path = path.resolve()
    partial = _partial(path)
    try:
        yield partial
        check_not_input(path)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_text(path: Path, limit: int | None = LARGEST_TEXT_BYTES) -> str:
    note_input(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1 if limit else -1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    if limit and len(text) > limit:
        raise InputError(f"{path} is over the limit of {limit / 1e6:.1g} MB. Is it the right file?")
    return text.replace("\xa0", " ")  # as pasted from a web page


class _Loader(yaml.CBaseLoader):
    """Leaves every value as text: YAML's own guesses turn 045 into 37 and 1:30 into 90."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = {str(key).lower(): value for key, value in super().construct_mapping(node, deep).items()}
        if len(mapping) < len(node.value):
            keys = collections.Counter(str(key.value).lower() for key, _ in node.value)
            raise yaml.YAMLError(f"{keys.most_common(1)[0][0]!r} is given twice")
        return mapping


def _check_size(text: str) -> None:
    depth = 0
    for count, event in enumerate(yaml.parse(text, yaml.CBaseLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth >= DEEPEST_NESTING or isinstance(event, yaml.AliasEvent):
            raise yaml.YAMLError(f"aliases (*name) and nesting deeper than {DEEPEST_NESTING} are not supported")
        if count > MOST_YAML_VALUES:
            raise yaml.YAMLError(f"it holds over {MOST_YAML_VALUES:,} names and values, which is the limit")


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML mapping with lower-case keys, whose values are text, lists and further mappings."""
    try:
        _check_size(text := read_text(path))
        content = yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise InputError(f"{path}{f', line {mark.line + 1}' if mark else ''}: {problem}.") from None
    if content and not isinstance(content, dict):
        raise InputError(f"{path} should hold lines of the form `name: value`.")
    return content or {}
