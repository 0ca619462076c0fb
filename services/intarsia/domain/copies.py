"""What a group of copies comes to."""

from intarsia.v1.collection_pb2 import DuplicateGroup


def spare_bytes(group: DuplicateGroup) -> int:
    """What deleting all but the best file would free."""
    return sum(i.file_size * i.location_count for i in group.images) - group.images[0].file_size
