"""Reading users' small text files, and writing any file whole or not at all."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rtsep.errors import InputError

LARGEST_TEXT_BYTES = 1 << 20
DEEPEST_NESTING = 20


def _partial(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file. Name a file, or - for a pipe.")
    partial = path.with_name(f".{path.stem[:100]}.{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        partial.touch()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return partial


def check_writable(path: Path) -> None:
    """Fail now, not after a long job."""
    _partial(path).unlink()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file beside `path`, which takes its place if the block ends well."""
    path = path.resolve()
    partial = _partial(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_text(path: Path, limit: int | None = LARGEST_TEXT_BYTES) -> str:
    try:
        if limit and path.stat().st_size > limit:
            raise InputError(f"{path} is over the limit of {limit >> 20} MB. Is it the right file?")
        return path.read_text(encoding="utf-8-sig").replace("\xa0", " ")  # as pasted from a web page
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None


class _Loader(yaml.BaseLoader):
    """Leaves every value as text: YAML's own guesses turn 045 into 37 and 1:30 into 90."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > DEEPEST_NESTING or self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError(f"aliases (*name) and nesting deeper than {DEEPEST_NESTING} are not supported")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = {str(key).lower(): value for key, value in super().construct_mapping(node, deep).items()}
        if len(mapping) < len(node.value):
            keys = [str(key.value).lower() for key, _ in node.value]
            raise yaml.YAMLError(f"{next(key for key in keys if keys.count(key) > 1)!r} is given twice")
        return mapping


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML mapping with lower-case keys, whose values are text, lists and further mappings."""
    try:
        content = yaml.load(read_text(path), _Loader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise InputError(f"{path}{f', line {mark.line + 1}' if mark else ''}: {problem}.") from None
    if content and not isinstance(content, dict):
        raise InputError(f"{path} should hold lines of the form `name: value`.")
    return content or {}
