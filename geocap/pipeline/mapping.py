"""The job of `geocap run`: scenes to files."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from geocap.imagery.grid import OVERLAP_PX
from geocap.imagery.mosaic import Mosaic
from geocap.imagery.opening import open_mosaics
from geocap.imagery.sources import Scene
from geocap.output.formats import check_place
from geocap.output.geopackage import GeoPackage, add_metadata
from geocap.output.layers import MASKS, result_layers
from geocap.output.preview import write_preview
from geocap.output.raster import RasterGrid, write_raster
from geocap.pipeline.destinations import Destinations, Outputs, claim_all
from geocap.pipeline.features import write_features
from geocap.pipeline.panels import make_panels
from geocap.pipeline.plan import Plan, make_plans
from geocap.pipeline.progress import Reporter
from geocap.pipeline.resume import SavedWork, fingerprint
from geocap.pipeline.settings import RunSettings
from geocap.pipeline.stream import map_plans
from geocap.pipeline.summary import Summary, describe
from geocap.pipeline.tiles import RECORD_VERSION
from geocap.pipeline.workers import Workers, start_workers
from geocap.vector.files import vector_path

if TYPE_CHECKING:
    from geocap.model.model import Model


@dataclass(frozen=True)
class Job:
    """A run whose inputs have all been checked."""

    settings: RunSettings
    destinations: Destinations
    reporter: Reporter
    model: "Model"
    mosaics: Sequence[Mosaic]
    plans: Sequence[Plan]

    @property
    def crs(self) -> str | None:
        return self.mosaics[0].frame.crs

    def describe(self) -> str:
        return describe(self.plans)

    @contextmanager
    def build(self) -> Iterator[tuple[Path, Summary]]:
        """Do the work. Gives the finished GeoPackage, and publishes the outputs on leaving."""
        areas = [plan.mosaic.frame.to_crs([plan.ground], self.crs)[0] for plan in self.plans]
        if self.destinations.out:
            check_place(self.destinations.out, self.crs, areas)
        raster_grid = None
        if self.destinations.raster:
            raster_grid = RasterGrid.covering(areas, self.mosaics[0].frame.transform)
        with claim_all(
            self.destinations, self.crs, self._inputs(), self.settings.overwrite
        ) as outputs:
            with start_workers(self.model, self.settings) as workers:
                summary = self._write_layers(outputs, workers)
                if outputs.preview:
                    self._write_preview(outputs.package, outputs.preview.staged, summary, workers)
            if outputs.raster and raster_grid:
                progress = partial(self.reporter.progress, "Raster")
                path, nouns = outputs.raster.staged, self.model.nouns
                write_raster(outputs.package, path, raster_grid, self.crs, nouns, progress)
            yield outputs.package, summary
            outputs.publish()
        self.reporter.note(summary.table())
        for warning in summary.warnings():
            self.reporter.warn(warning)

    def _write_layers(self, outputs: Outputs, workers: Workers) -> Summary:
        with (
            SavedWork(outputs.main.work_dir, self._fingerprint()) as saved,
            GeoPackage(outputs.package, result_layers(self.crs), self._metadata()) as package,
        ):
            blocks = map_plans(self.plans, self.settings, workers, saved, self.reporter)
            summary = write_features(package, self.plans, blocks, self.crs)
        if self.crs:
            add_metadata(outputs.package, MASKS, {"GEOCAP_NODATA_M2": f"{summary.nodata_area:.2f}"})
        return summary

    def _write_preview(self, package: Path, path: Path, summary: Summary, workers: Workers) -> None:
        nouns = self.model.nouns
        panels = make_panels(self.plans, package, self.crs, nouns, workers, self.reporter)
        shares = {noun: summary.share(area) for noun, area in summary.largest_first()}
        write_preview(path, panels, nouns, shares)

    def _inputs(self) -> list[Path]:
        inputs = [self.model.path, *(file for mosaic in self.mosaics for file in mosaic.files)]
        if isinstance(self.settings.aoi, str | os.PathLike):
            inputs.append(vector_path(self.settings.aoi))
        return inputs

    def _fingerprint(self) -> str:
        """All that a tile's record depends on. Later stages are run afresh, so may differ."""
        return fingerprint(
            RECORD_VERSION,
            OVERLAP_PX,
            [mosaic.fingerprint for mosaic in self.mosaics],
            self.model.digest,
            self.model.device.type,
            self.settings.beam or self.model.default_beam,
            self.settings.masks,
        )

    def _metadata(self) -> dict[str, str]:
        settings, first = self.settings, self.plans[0]
        pixel_m = first.mosaic.frame.pixel_m
        used = {
            "nouns": ",".join(settings.noun_words()),
            "masks": settings.masks,
            "beam": settings.beam or self.model.default_beam,
            "device": self.model.device.type,
            "bands": first.mosaic.bands,
            "contrast": first.mosaic.contrast,
            "tile_size": settings.tile_size,
            "resolution_m": round(pixel_m, 6) if self.crs else None,
            "overlap_px": OVERLAP_PX,
            "bounds": settings.box(),
            "aoi": settings.aoi is not None,
            "min_area": settings.min_area or round(first.rules.min_px * pixel_m**2, 3),
            "simplify": settings.simplify or round(first.rules.tolerance_px * pixel_m, 3),
        }
        selected = [noun for noun in self.model.nouns if noun in first.rules.selection.nouns]
        return {
            "GEOCAP_MODEL_SHA256": self.model.digest,
            "GEOCAP_SETTINGS": json.dumps(used, default=str),
            "GEOCAP_NOUNS": json.dumps(selected),
        }


@contextmanager
def prepare(
    scenes: Scene | Sequence[Scene],
    destinations: Destinations,
    settings: RunSettings,
    reporter: Reporter,
) -> Iterator[Job]:
    """Load the model, open and check the scenes, and plan the work. Writes nothing."""
    model = settings.load_model()
    mosaics = open_mosaics(scenes, model, settings.read_options())
    try:
        for note in dict.fromkeys(note for mosaic in mosaics for note in mosaic.notes):
            reporter.note(note)
        for warning in dict.fromkeys(warning for mosaic in mosaics for warning in mosaic.warnings):
            reporter.warn(warning)
        plans = make_plans(mosaics, model, settings, reporter)
        yield Job(settings, destinations, reporter, model, mosaics, plans)
    finally:
        for mosaic in mosaics:
            mosaic.close()
