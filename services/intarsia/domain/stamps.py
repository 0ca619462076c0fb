"""A file's stamp: its size, modification time and change time, and a mark of each folder above it.

The change time catches an edit by a tool that restores the modification time. No copy has it, so it
also tells the very file from a copy. A scan ends the stamp with how the file is read: the decoder's
version, and the state of its sidecars.
"""

import os

# FAT and exFAT keep no change time, and show another time in its place, in steps of 10 ms or more.
_COARSE_ENDING = "0" * 7
UNKNOWN_MARK = "?/"


def stamp_of(status: os.stat_result, marks: str = "") -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {marks}"


def mark_of(folder: os.stat_result) -> str:
    """Changes when another folder takes this one's name."""
    return f"{folder.st_ino % 0x10000:x}/"


def marks_in(stamp: str) -> list[str]:
    """The marks of the folders between a source's root and the file, outermost first."""
    return [f"{mark}/" for mark in "".join(stamp.split()[3:]).split("/")[:-1]]


def rerooted(stamp: str, old_folder: bytes, new_folder: bytes, new_marks: str) -> str:
    """A file's stamp once its path starts with another folder, whose marks may be unknown."""
    old_depth, new_depth = (path.count(b"/") + bool(path) for path in (old_folder, new_folder))
    marks = (new_marks or UNKNOWN_MARK * new_depth) + "".join(marks_in(stamp)[old_depth:])
    return " ".join([*state_in(stamp), marks + reading_in(stamp)]) if stamp else ""


def reading_in(stamp: str) -> str:
    return "".join(stamp.split()[3:]).rpartition("/")[2]


def unvouched(stamp: str) -> str:
    """A stamp that no file has, so that it proves nothing and the next scan reads the file."""
    return " ".join([*likeness_in(stamp), "0", *stamp.split()[3:]]) if stamp else ""


def state_in(stamp: str) -> tuple[str, ...]:
    """What changes when the file does."""
    return tuple(stamp.split()[:3])


def likeness_in(stamp: str) -> tuple[str, ...]:
    """What a file keeps when it is renamed, or copied with its dates."""
    return tuple(stamp.split()[:2])


def is_very_file(one: str, other: str) -> bool:
    """Whether two stamps can only be of one file on one file system."""
    state = state_in(one)
    return len(state) == 3 and state == state_in(other) and not state[2].endswith(_COARSE_ENDING)
