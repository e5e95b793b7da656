"""Which classes a model file may hold, and under which tags and field names.

A tag and its fields are part of the file format. The class's name and module are not, so it can be
renamed or moved freely. A file can name only classes that were registered here.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


@dataclasses.dataclass(frozen=True)
class RecordType:
    """`fields` maps each keyword of the class's constructor to the attribute that holds its value."""

    tag: str
    kind: type
    fields: Mapping[str, str]


@dataclasses.dataclass(frozen=True)
class Packing:
    """A shorter form of a record, saved under a `tag` of its own, and the ways to and from its `fields`."""

    tag: str
    fields: frozenset[str]
    pack: Callable[[dict[str, Any]], dict[str, Any]]
    unpack: Callable[[dict[str, Any]], dict[str, Any]]


_BY_TAG: dict[str, RecordType] = {}
_BY_CLASS: dict[type, RecordType] = {}
_PACKINGS: dict[str, Packing] = {}  # by the tag of the plain record


def record(tag: str, fields: str = "", **attributes: str) -> Callable[[Class], Class]:
    """Return a decorator that lets instances of a class be saved under `tag`.

    `fields` lists, with spaces between them, the constructor's keywords, each of which is also an
    attribute. A keyword whose value is kept under another name is given as `keyword="attribute"`.
    The constructor must check its arguments, since they may come from a damaged file. A class outside
    this package should put its package's name in the tag, and be imported before a file is loaded.
    """
    names = {name: name for name in fields.split()} | attributes

    def register(kind: Class) -> Class:
        if dataclasses.is_dataclass(kind):
            declared = {field.name for field in dataclasses.fields(kind) if field.init}
            if differing := declared ^ names.keys():
                raise TypeError(
                    f"The record {tag!r} and the class {kind.__name__} differ in {sorted(differing)}. "
                    "List every field, and give a new one its value for old files in storage/migrations.py."
                )
        known = _BY_TAG.get(tag)
        if known is not None and _full_name(known.kind) != _full_name(kind):  # a reloaded module is fine
            raise ValueError(f"The tag {tag!r} already belongs to {_full_name(known.kind)}.")
        _BY_TAG[tag] = _BY_CLASS[kind] = RecordType(tag, kind, names)
        return kind

    return register


def register_packing(tag: str, packing: Packing) -> None:
    """Save the records of this `tag` in a shorter form. Files that have the plain form still open."""
    _PACKINGS[tag] = packing


def saved_form(known: RecordType, value: object) -> tuple[str, dict[str, Any]]:
    """The tag and the fields under which a value of this type is saved."""
    fields = {name: getattr(value, attribute) for name, attribute in known.fields.items()}
    packing = _PACKINGS.get(known.tag)
    return (known.tag, fields) if packing is None else (packing.tag, packing.pack(fields))


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def type_of(value: object) -> RecordType | None:
    """How this value is saved, if its exact class is registered. A subclass may behave otherwise."""
    return _BY_CLASS.get(type(value))


def construct(tag: str, fields: Mapping[str, object]) -> object:
    """Build a record. Every field must be there: a default could silently change an old model."""
    for plain, packing in _PACKINGS.items():
        if tag == packing.tag:
            _check_fields(tag, fields, packing.fields)
            return construct(plain, packing.unpack(dict(fields)))
    if tag not in _BY_TAG:
        raise ValueError(f"it holds a record {tag!r}, which no imported module has registered")
    known = _BY_TAG[tag]
    _check_fields(tag, fields, known.fields)
    return known.kind(**fields)


def _check_fields(tag: str, found: Iterable[str], wanted: Iterable[str]) -> None:
    if differing := set(found) ^ set(wanted):
        raise ValueError(f"in the record {tag!r}, the fields {sorted(differing)} are missing or unknown")
