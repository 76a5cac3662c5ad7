"""What a run found, and what it would do, in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from geocap.pipeline.plan import Plan

_NAMES_SHOWN = 3


@dataclass
class Summary:
    """Totals of a run. Areas are in square metres, or in working pixels when there is no CRS."""

    in_metres: bool
    areas: dict[str, float] = field(default_factory=dict)  # by noun
    polygons: Counter[str] = field(default_factory=Counter)  # by noun
    scene_area: float = 0  # of the sheets, inside --bounds and --aoi
    read_area: float = 0  # of the tiles that did not fail
    failed_area: float = 0
    tiles: int = 0
    failed_tiles: int = 0
    first_error: str | None = None

    @property
    def unmapped_area(self) -> float:
        return max(self.read_area - sum(self.areas.values()), 0)

    @property
    def nodata_area(self) -> float:
        return max(self.scene_area - self.read_area - self.failed_area, 0)

    def add(self, noun: str, area: float) -> None:
        self.areas[noun] = self.areas.get(noun, 0) + area
        self.polygons[noun] += 1

    def largest_first(self) -> list[tuple[str, float]]:
        return sorted(self.areas.items(), key=lambda item: -item[1])

    def share(self, area: float) -> float:
        return area / (self.read_area + self.failed_area + self.nodata_area or 1)

    def table(self) -> str:
        """Area by noun, largest first, and then the ground that has none."""
        rows = [(noun, area, f"{self.polygons[noun]:,}") for noun, area in self.largest_first()]
        rows += [
            ("(unmapped)", self.unmapped_area, ""),
            ("(nodata)", self.nodata_area, ""),
            ("(failed)", self.failed_area, ""),
        ]
        width = max(len(name) for name, _, _ in rows)
        unit = "area (m2)" if self.in_metres else "area (px)"
        lines = [f"{'noun':<{width}}  {unit:>14}  {'share':>6}  {'polygons':>9}"]
        lines += [
            f"{name:<{width}}  {area:>14,.0f}  {self.share(area):>6.1%}  {count:>9}".rstrip()
            for name, area, count in rows
        ]
        return "\n".join(lines)

    def warnings(self) -> Iterator[str]:
        if self.failed_tiles:
            yield (
                f"{self.failed_tiles:,} of {self.tiles:,} tiles failed and have no masks; the "
                f"tiles' `error` field says why. The first: {self.first_error}"
            )
        if not self.tiles:
            yield "The layers are empty, because every pixel in the area to map is nodata."


def describe(plans: Sequence[Plan]) -> str:
    """The report of --dry-run."""
    parts = ["\n".join(_describe_plan(plan)) for plan in plans]
    if len(plans) > 1:
        parts.append(f"Tiles in all: {sum(plan.tile_count for plan in plans):,}")
    return "\n\n".join(parts)


def _describe_plan(plan: Plan) -> Iterator[str]:
    mosaic, frame, size_px = plan.mosaic, plan.mosaic.frame, plan.grid.size_px
    more = len(mosaic.names) - _NAMES_SHOWN
    yield f"Scene: {', '.join(mosaic.names[:_NAMES_SHOWN])}" + f" and {more:,} more" * (more > 0)
    yield f"Bands: {mosaic.bands}"
    yield f"Contrast: {mosaic.contrast}"
    if frame.crs is None:
        yield "Working resolution: unknown, since the scene has no CRS"
        yield f"Smallest mappable object: {plan.rules.min_px:,} working pixels"
    else:
        native = f" (the scene's is {mosaic.native_m:.3g} m)" if mosaic.native_m else ""
        yield f"Working resolution: {frame.pixel_m:.3g} m{native}"
        smallest_m2 = max(plan.rules.min_px, 1) * frame.pixel_m**2
        yield f"Smallest mappable object: {smallest_m2:,.1f} m2, {smallest_m2**0.5:,.1f} m across"
        yield f"Tile size: {size_px * frame.pixel_m:,.1f} m"
    yield f"Tiles: {plan.tile_count:,}"
