"""Reading from a compiled program or library which shared libraries it needs."""

import struct
from typing import Any, List, NamedTuple, Optional

_MAGIC = b"\x7fELF\x02\x01"  # an ELF file that is 64-bit and little-endian
# Where the file's header says how to find the table of segments.
_TABLE_OFFSET_AT = 32
_ENTRY_SIZE_AND_COUNT_AT = 54
# Kinds of segment, and tags of the dynamic segment's entries.
_PT_LOAD = 1
_PT_DYNAMIC = 2
_DT_NEEDED = 1
_DT_STRTAB = 5
_DYNAMIC_ENTRY_BYTES = 16
# Limits that keep a damaged file from taking long.
_MOST_DYNAMIC_BYTES = 1 << 14
_LONGEST_NAME = 256

_Segment = NamedTuple("_Segment", [("kind", int), ("offset", int), ("address", int), ("size", int)])
_DynamicEntry = NamedTuple("_DynamicEntry", [("tag", int), ("value", int)])


def _unpack_at(file: Any, offset: int, layout: str) -> Any:
    file.seek(offset)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _segments(file: Any) -> List[_Segment]:
    (table_offset,) = _unpack_at(file, _TABLE_OFFSET_AT, "<Q")
    entry_size, count = _unpack_at(file, _ENTRY_SIZE_AND_COUNT_AT, "<HH")
    segments = []
    for index in range(count):
        fields = _unpack_at(file, table_offset + index * entry_size, "<I4xQQ8xQ")
        segments.append(_Segment(*fields))
    return segments


def _dynamic_entries(file: Any, segments: List[_Segment]) -> List[_DynamicEntry]:
    entries = []
    for segment in segments:
        if segment.kind != _PT_DYNAMIC:
            continue
        for position in range(0, min(segment.size, _MOST_DYNAMIC_BYTES), _DYNAMIC_ENTRY_BYTES):
            entries.append(_DynamicEntry(*_unpack_at(file, segment.offset + position, "<qQ")))
    return entries


def _string_table_offset(entries: List[_DynamicEntry], segments: List[_Segment]) -> Optional[int]:
    """Return where the table of names is in the file. Its entry gives only the address that it has once loaded."""
    for entry in entries:
        if entry.tag != _DT_STRTAB:
            continue
        for segment in segments:
            if segment.kind == _PT_LOAD and segment.address <= entry.value < segment.address + segment.size:
                return entry.value - segment.address + segment.offset
    return None


def needed_libraries(path: str) -> List[str]:
    """Return the names in a file's DT_NEEDED entries. Anything but a 64-bit little-endian ELF file has none."""
    with open(path, "rb") as file:
        (magic,) = _unpack_at(file, 0, "6s")
        if magic != _MAGIC:
            return []
        segments = _segments(file)
        entries = _dynamic_entries(file, segments)
        string_table = _string_table_offset(entries, segments)
        if string_table is None:
            return []
        names = []
        for entry in entries:
            if entry.tag == _DT_NEEDED:
                file.seek(string_table + entry.value)
                name = file.read(_LONGEST_NAME).partition(b"\0")[0]
                names.append(name.decode(errors="replace"))
        return names
