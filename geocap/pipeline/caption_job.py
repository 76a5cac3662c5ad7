"""Captioning many images: in order, in flat memory, and with finished batches saved."""

import hashlib
import json
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from geocap.errors import SettingsError
from geocap.imagery import ground
from geocap.imagery.catalogue import Image, list_images
from geocap.imagery.pyramid import MAX_ZOOM, ZoomChoice
from geocap.imagery.sources import Scene
from geocap.model.model import MAX_BEAM
from geocap.output.publish import claim
from geocap.output.table import FOOTPRINT, Row, Table, check_table_path, write_table
from geocap.pipeline.caption_rows import Captioned, ImageBatch, caption_batch, table_fields
from geocap.pipeline.progress import Reporter
from geocap.pipeline.resume import SavedWork, fingerprint
from geocap.pipeline.settings import FilePath, JobSettings
from geocap.pipeline.workers import batch_size, start_workers

# A batch holds its images' bytes, so one of large files is cut short.
_BATCH_BYTES = 16 << 20
_SAVED_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class CaptionSettings(JobSettings):
    """The settings of `caption`."""

    top: int = 1
    zoom: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.top, int) and 1 <= self.top <= MAX_BEAM):
            raise SettingsError(f"--top must be from 1 to {MAX_BEAM}, not {self.top!r}.")
        if self.beam is not None and self.beam < self.top:
            raise SettingsError(
                f"--beam {self.beam} cannot give --top {self.top} captions. Raise --beam, or "
                "leave it out."
            )
        if not (self.zoom is None or (isinstance(self.zoom, int) and 0 <= self.zoom <= MAX_ZOOM)):
            raise SettingsError(f"--zoom must be from 0 to {MAX_ZOOM}, not {self.zoom!r}.")
        if crs := self.read_options().crs:
            ground.parse_crs(crs)


@dataclass
class Tally:
    images: int = 0
    failed: int = 0
    empty: int = 0
    out_of_range: int = 0
    first_error: str | None = None


class CaptionJob:
    """Checked and counted on creation. Its rows are then made once, by `rows` or `write`."""

    def __init__(
        self,
        inputs: Scene | Sequence[Scene],
        out: FilePath | None,
        settings: CaptionSettings,
        reporter: Reporter,
    ) -> None:
        self._out = None if out is None else Path(out)
        if self._out:
            check_table_path(self._out)
        self._settings, self._reporter = settings, reporter
        self._model = model = settings.load_model()
        options = settings.read_options()
        self._images = list_images(inputs, ZoomChoice(model, settings.zoom, options.tile_size))
        beam = settings.beam or max(model.default_beam, settings.top)
        self._work = ImageBatch((), options, beam, settings.top)
        used = {"beam": beam, "top": settings.top, "zoom": settings.zoom, **vars(options)}
        self.table = Table(
            table_fields(model.nouns, settings.top),
            {"GEOCAP_MODEL_SHA256": model.digest, "GEOCAP_SETTINGS": json.dumps(used, default=str)},
        )
        self.tally = Tally()
        for note in self._images.notes:
            reporter.note(note)
        for warning in self._images.warnings:
            reporter.warn(warning)

    def write(self, keep: list[Row] | None = None) -> None:
        """Write the output, going on from saved work. The rows are also added to `keep`."""
        assert self._out is not None
        with claim(
            self._out,
            overwrite=self._settings.overwrite,
            inputs=self._images.files,
            layers=[self.table.layer],
        ) as output:
            identity = fingerprint(_SAVED_VERSION, self._model.digest, self._work)
            with SavedWork(output.work_dir, identity) as saved:
                if saved.resumed:
                    self._reporter.note("Going on from the work that was saved.")
                with closing(self.rows(saved)) as rows:
                    write_table(output.staged, self.table, _copied(rows, keep))
            output.publish()

    def rows(self, saved: SavedWork | None = None) -> Generator[Row, None, None]:
        """A row for each image, in order."""
        blank = dict.fromkeys([*self.table.fields, FOOTPRINT])
        tally = self.tally
        self._reporter.progress("Captioning", 0, self._images.count)
        for done in self._results(saved):
            tally.out_of_range += done.out_of_range
            for row in done.rows:
                tally.images += 1
                tally.failed += "error" in row
                tally.empty += "error" not in row and "caption" not in row
                tally.first_error = tally.first_error or row.get("error")
                yield blank | row | {"image_id": tally.images}
            self._reporter.progress("Captioning", tally.images, self._images.count)
        self._report()

    def _results(self, saved: SavedWork | None) -> Iterator[Captioned]:
        # A saved batch still takes its turn, as an empty one, which keeps the order and the bound.
        keys: deque[tuple[str | None, bytes | None]] = deque()

        def work() -> Iterator[ImageBatch]:
            size = batch_size(self._images.count, self._model.batch_tiles)
            for images in _batches(self._images, size):
                key = _key(images) if saved is not None else None
                stored = saved.get(key) if saved is not None and key else None
                keys.append((key, stored))
                yield self._work if stored else replace(self._work, images=images)

        with start_workers(self._model, self._settings) as workers:
            for done in workers.map(caption_batch, work()):
                key, stored = keys.popleft()
                if key and saved is not None and not stored:
                    saved.put({key: json.dumps(vars(done)).encode()})
                yield Captioned(**json.loads(stored)) if stored else done

    def _report(self) -> None:
        tally, model, reporter = self.tally, self._model, self._reporter
        of_all = f"of {tally.images:,} image{'s' * (tally.images != 1)}"
        if tally.out_of_range:
            low, high = (pixel_m * model.size_px for pixel_m in model.resolution_m)
            reporter.warn(
                f"{tally.out_of_range:,} {of_all} cover less than {low:,.0f} m or more than "
                f"{high:,.0f} m of ground, which is outside the model's range, so their captions "
                "may be wrong."
            )
        if tally.empty:
            reporter.warn(
                f"{tally.empty:,} {of_all} got no caption, being all nodata, transparent or blank."
            )
        if tally.failed:
            reporter.warn(
                f"{tally.failed:,} {of_all} failed, and `error` says why. "
                f"The first: {tally.first_error}"
            )
        captioned = tally.images - tally.failed - tally.empty
        reporter.note(f"Captioned {captioned:,} {of_all}.")


def _copied(rows: Iterable[Row], keep: list[Row] | None) -> Iterator[Row]:
    for row in rows:
        if keep is not None:
            keep.append(row)
        yield row


def _batches(images: Iterable[Image], size: int) -> Iterator[tuple[Image, ...]]:
    batch: list[Image] = []
    for image in images:
        batch.append(image)
        if len(batch) == size or sum(len(one.source.data or b"") for one in batch) > _BATCH_BYTES:
            yield tuple(batch)
            batch = []
    if batch:
        yield tuple(batch)


def _key(images: tuple[Image, ...]) -> str | None:
    """A digest of the images' names and content. None if some of it is not at hand to compare."""
    digest = hashlib.sha256()
    for image in images:
        source = image.source
        if source.address:
            return None
        digest.update(repr((source.name, image.web_tile, image.problem, source.sidecars)).encode())
        digest.update(source.data or b"")
    return digest.hexdigest()
