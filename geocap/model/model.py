"""The whole model: tiles in, captions and noun scores out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from geocap.errors import SceneError, SettingsError
from geocap.model.agreement import grounded_first, word_costs, word_meanings
from geocap.model.backbone import file_digest
from geocap.model.beam import beam_search
from geocap.model.binarize import binarized_scores
from geocap.model.config import SIZE_PX
from geocap.model.decoder import pool
from geocap.model.nouns import NounScores
from geocap.model.reading import CELL_PX, Caption, MaskSource, Reading
from geocap.model.regions import region_weights, selective_search
from geocap.model.runtime import prepare, prepare_encoder
from geocap.model.sentences import to_captions
from geocap.model.weights import read_weights

MAX_BEAM = 64
_WINS = 0.4  # the score at which a cell counts towards a noun's share of its tile


class Model:
    """Made by `geocap.load_model`. One may be used from many threads at once."""

    size_px = SIZE_PX

    def __init__(
        self,
        path: Path,
        device: torch.device,
        backbone: Path | None = None,
        *,
        exact: bool = False,
    ) -> None:
        self.weights = weights = read_weights(path)
        self.path = path
        self.digest = file_digest(path)
        self.device = device
        self.lexicon = weights.lexicon
        self.nouns = weights.lexicon.nouns
        self.resolution_m = weights.calibration.resolution_m
        self.preferred_m = weights.calibration.preferred_m
        self.default_beam = weights.decoder_config.beam
        self.batch_tiles = 16 if device.type == "cpu" else 64

        encoder = weights.encoder_config
        self._encode = prepare_encoder(encoder, backbone, weights.tuned, device, exact=exact)
        example = (
            torch.zeros(1, encoder.grid, encoder.grid, encoder.channels),
            torch.zeros(1, SIZE_PX, SIZE_PX, 3, dtype=torch.uint8),
        )
        scorer = NounScores(weights.head, self.nouns, weights.calibration)
        self._score = prepare(lambda: scorer, example, device, key=self.digest, exact=exact)
        self._meanings = word_meanings(weights.vocabulary, self.lexicon)
        self._decoder = weights.decoder.to(device).eval()

    def caption(self, image: NDArray[np.uint8], *, beam: int | None = None) -> Caption:
        """The best caption of one tile, a uint8 array of (rows, columns, 3) in RGB order."""
        image = np.asarray(image)
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or image.size == 0:
            raise SceneError(
                f"A tile is a uint8 array of (rows, columns, 3), not {image.dtype} {image.shape}. "
                "geocap.caption takes arrays of any other depth and layout."
            )
        return self.read(fit_to_tile(image)[None], beam=beam)[0].captions[0]

    def read(
        self,
        tiles: NDArray[np.uint8],
        valid: NDArray[np.bool_] | None = None,
        *,
        beam: int | None = None,
        masks: MaskSource = "grounded",
    ) -> list[Reading]:
        """Read (tiles, 224, 224, 3) RGB tiles, of which only the `valid` pixels hold imagery."""
        beam = self.default_beam if beam is None else beam
        if not 1 <= beam <= MAX_BEAM:
            raise SettingsError(f"--beam is from 1 to {MAX_BEAM}.")
        if len(tiles) == 0:
            return []
        valid = np.ones(tiles.shape[:3], bool) if valid is None else valid
        with _one_core(), torch.inference_mode():
            return self._read(_filled(tiles, valid), valid, beam, masks)

    def score(self, tiles: NDArray[np.uint8], valid: NDArray[np.bool_]) -> NDArray[np.float32]:
        """The scores that `read` gives, without the cost of captions."""
        with _one_core(), torch.inference_mode():
            return self._look(_filled(tiles, valid))[1]

    def _look(self, tiles: NDArray[np.uint8]) -> tuple[torch.Tensor, NDArray[np.float32]]:
        pixels = torch.from_numpy(tiles).to(self.device)
        features = self._encode(pixels)
        return features, self._score(features, pixels).cpu().numpy()

    def _read(
        self, tiles: NDArray[np.uint8], valid: NDArray[np.bool_], beam: int, masks: MaskSource
    ) -> list[Reading]:
        config, grid = self.weights.decoder_config, self.weights.encoder_config.grid
        features, scores = self._look(tiles)
        if config.attention == "grid":
            regions = [np.arange(grid**2, dtype=np.uint16).reshape(grid, grid)] * len(tiles)
            weights = torch.empty(0)
        else:
            coarse = [selective_search(tile, config).coarse for tile in tiles]
            regions = [labels.astype(np.uint16) for labels in coarse]
            shares = np.stack([region_weights(labels, config.regions, grid) for labels in coarse])
            weights = torch.from_numpy(shares).to(self.device)
        pooled = pool(features, weights, config)

        cells = np.s_[..., CELL_PX // 2 :: CELL_PX, CELL_PX // 2 :: CELL_PX]
        seen = valid[cells][:, None]
        won = ((scores[:, :-1] > _WINS) & seen).sum((2, 3)) / seen.sum((2, 3)).clip(1)
        costs = None
        if config.polish:
            costs = torch.from_numpy(word_costs(won, self._meanings)).to(self.device)
        beams = beam_search(
            self._decoder, pooled, beam, config.max_words, repeats=not config.polish, costs=costs
        )
        written = to_captions(beams, self.weights.vocabulary, self.lexicon)

        readings = []
        for captions, labels, planes, shares in zip(written, regions, scores, won, strict=True):
            labels = np.asarray(
                cv2.resize(labels, (SIZE_PX, SIZE_PX), interpolation=cv2.INTER_NEAREST), np.uint16
            )
            if config.polish:
                captions = grounded_first(captions, dict(zip(self.nouns, shares, strict=True)))
            if masks == "decoder":
                calibration = self.weights.calibration
                planes = binarized_scores(captions[0], labels[cells], self.nouns, calibration)
            readings.append(Reading(tuple(captions), labels, planes))
        return readings


def fit_to_tile(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    method = cv2.INTER_AREA if len(image) > SIZE_PX else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, (SIZE_PX, SIZE_PX), interpolation=method), np.uint8)


def _filled(tiles: NDArray[np.uint8], valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """A copy, with each tile's mean colour in place of its nodata."""
    tiles = np.array(tiles, order="C")
    for tile, seen in zip(tiles, valid, strict=True):
        if seen.any() and not seen.all():
            tile[~seen] = cv2.mean(tile, seen.astype(np.uint8))[:3]
    return tiles


@contextmanager
def _one_core() -> Iterator[None]:
    """Callers run one `read` on each core, so the libraries must not spread out as well."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)  # not undone: unlike torch's, this setting is shared by all threads
    try:
        yield
    finally:
        torch.set_num_threads(threads)
