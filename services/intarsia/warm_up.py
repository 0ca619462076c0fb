"""Compiles every kernel now: `python -m intarsia.warm_up`."""

from intarsia.descriptor.service import DescriptorService
from intarsia.matching import tables
from intarsia.segmentation.service import SegmentationService


def main() -> None:
    SegmentationService().warm_up()
    DescriptorService().warm_up()
    tables.warm_up()


if __name__ == "__main__":
    main()
