"""The files that a run writes, claimed together before the work and published together after."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from geocap.errors import SettingsError
from geocap.output import formats
from geocap.output.layers import result_layers
from geocap.output.publish import Output, claim
from geocap.pipeline.settings import FilePath


@dataclass(frozen=True)
class Destinations:
    """The paths that the user named."""

    out: Path | None
    raster: Path | None = None
    preview: Path | None = None

    @classmethod
    def of(
        cls, out: FilePath | None, raster: FilePath | None = None, preview: FilePath | None = None
    ) -> "Destinations":
        return cls(
            _checked("--out", out, formats.SUFFIXES),
            _checked("--raster", raster, (".tif", ".tiff")),
            _checked("--preview", preview, (".png",)),
        )

    @property
    def tiles(self) -> Path | None:
        """The tiles' own file, if the format needs one."""
        if self.out is None or self.out.suffix.lower() == formats.GEOPACKAGE:
            return None
        return formats.tiles_path(self.out)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.out, self.tiles, self.raster, self.preview) if path]


@dataclass(frozen=True)
class Outputs:
    """The claimed files."""

    main: Output
    tiles: Output | None
    raster: Output | None
    preview: Output | None

    @property
    def package(self) -> Path:
        """The GeoPackage to build, from which all the rest is made."""
        return self.main.scratch / "result.gpkg" if self.tiles else self.main.staged

    def publish(self) -> None:
        if self.tiles:
            for layer, output in zip(self.main.layers, (self.main, self.tiles), strict=True):
                formats.convert(self.package, layer, output.staged)
        outputs = [one for one in (self.main, self.tiles, self.raster, self.preview) if one]
        for output in outputs[1:]:
            output.check()  # so that a refusal comes before any file is replaced
        for output in outputs:
            output.publish()


@contextmanager
def claim_all(
    destinations: Destinations, crs: str | None, inputs: Sequence[Path], overwrite: bool
) -> Iterator[Outputs]:
    if destinations.out is None:
        raise SettingsError("Name the output, as in --out masks.gpkg.")
    with ExitStack() as stack:
        tiles, raster, preview = (
            stack.enter_context(claim(path, overwrite=overwrite, inputs=inputs)) if path else None
            for path in (destinations.tiles, destinations.raster, destinations.preview)
        )
        # Last, so that it is the one to explain a failure: it holds the saved work.
        main = claim(
            destinations.out, overwrite=overwrite, inputs=inputs, layers=result_layers(crs)
        )
        yield Outputs(stack.enter_context(main), tiles, raster, preview)


def _checked(option: str, path: FilePath | None, suffixes: Sequence[str]) -> Path | None:
    if path is None:
        return None
    if Path(path).suffix.lower() not in suffixes:
        raise SettingsError(f"{option} must end in {' or '.join(suffixes)}, and {path} does not.")
    return Path(path).expanduser()
