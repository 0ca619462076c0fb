"""Compiles every kernel now: `python -m intarsia_gateway.server.warm_up`."""

from intarsia import recipes
from intarsia.descriptor.service import DescriptorService
from intarsia.domain.codes import layout_of
from intarsia.matching.ranking import sketched, tables
from intarsia.matching.stores.embedded import sieve
from intarsia.segmentation.service import SegmentationService


def main() -> None:
    sieve.compile_kernels()
    sketched.warm_up()
    SegmentationService().warm_up()
    DescriptorService(recipes.named(model="none")).warm_up()
    tables.warm_up(layout_of(recipes.named(model="none")))


if __name__ == "__main__":
    main()
