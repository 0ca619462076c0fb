"""What an extractor declares, and what it is given to work on."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from intarsia.descriptor.models.library import Models
from intarsia.domain import rasters
from intarsia.domain.features import Array
from intarsia.domain.fitted import Fitted
from intarsia.domain.rasters import Raster
from intarsia.v1 import analysis_pb2 as pb

# By feature name: a vector for the whole image, or a row for each region, in natural units.
Values = Mapping[str, Array]

_GRID_SIDE = 128


@dataclass
class Inputs:
    """One picture and its regions. What several extractors need of it is worked out once."""

    # (height, width, 3) sRGB, at most 1,024 a side.
    rgb: Raster
    # The region of each pixel, from 1 to `count`, at a scale of its own; 0 is in no region.
    labels: Raster
    count: int
    models: Models
    # The model of the extractor that is running, if it has one.
    model: pb.Model = field(default_factory=pb.Model)
    tokens: pb.Tokens | None = None
    known_lab: dict[tuple[int, ...], Array] = field(default_factory=dict)
    _results: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def grid(self) -> tuple[int, int]:
        """A height and width to work at that do not depend on the label map."""
        return rasters.fitted(self.rgb.shape[0], self.rgb.shape[1], _GRID_SIDE)

    def lab(self, shape: tuple[int, ...]) -> Array:
        """(3, height, width) planes of L*, a* and b*."""
        from intarsia.imaging.planes import lab_planes

        if shape not in self.known_lab:
            self.known_lab[shape] = lab_planes(self.rgb, *shape)
        return self.known_lab[shape]

    def once[Result](self, measure: Callable[..., Result], *options: Hashable) -> Result:
        """`measure(rgb, *options)`."""
        if (key := (measure, *options)) not in self._results:
            self._results[key] = measure(self.rgb, *options)
        result: Result = self._results[key]
        return result


@dataclass(frozen=True)
class Extractor:
    """Makes some features. The fields are explained at `Extractor` in analysis.proto."""

    name: str
    version: int
    compute: Callable[[Inputs], Values]
    whole: Sequence[pb.FeatureSpec] = ()
    regions: Sequence[pb.FeatureSpec] = ()
    facets: Sequence[pb.FacetSpec] = ()
    fitted: Fitted | None = None
    # The model that it runs unless the recipe gives it another size or precision.
    model: pb.Model | None = None
    auto_feature: str = ""
    text_feature: str = ""
    thumbnail_suffices: bool = False
    deferred: bool = False
    # Makes the tokens that segmentation sees, and that `compute` then finds in its inputs.
    encode: Callable[[Models, pb.Model, Raster], pb.Tokens] | None = None

    def declaration(self, model: pb.Model | None) -> pb.Extractor:
        """What a recipe holds of it."""
        return pb.Extractor(
            name=self.name,
            version=self.version,
            weights=self.fitted.hash if self.fitted else "",
            model=model,
            whole=self.whole,
            regions=self.regions,
            facets=self.facets,
            auto_feature=self.auto_feature,
            text_feature=self.text_feature,
            thumbnail_suffices=self.thumbnail_suffices or self.deferred,
            deferred=self.deferred,
            makes_tokens=bool(self.encode),
        )
