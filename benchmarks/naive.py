"""The first paper's pipeline written the obvious way, as a yardstick for speed.

A tile at a time: OpenCV's guided filter and selective search, ResNet-50 in float32, structured
pooling, beam search, and polygons. The weights are untrained, which changes nothing of the time,
except that beam search is held to a typical caption's length. OpenCV's selective search gives only
boxes, so its eight largest stand in for the masks.
"""

from typing import Any

import cv2
import numpy as np
import rasterio.features
import timm
import torch
from numpy.typing import NDArray

from geocap.model import regions
from geocap.model.beam import beam_search
from geocap.model.decoder import Decoder, pool
from geocap.training.settings import PRESETS

CONFIG = PRESETS["structured"].decoder
WORDS, CAPTION_WORDS = 368, 11  # UCM's vocabulary, and its mean caption


class NaivePipeline:
    def __init__(self) -> None:
        self.encoder: Any = timm.create_model("resnet50").eval()
        self.decoder = Decoder(CONFIG, 2048, WORDS).eval()

    @torch.no_grad()
    def polygons(self, tile: NDArray[np.uint8]) -> list[Any]:
        smooth = cv2.ximgproc.guidedFilter(
            tile, tile, regions.FILTER_RADIUS_PX, regions.FILTER_EPSILON
        )
        search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
        search.setBaseImage(smooth)
        search.switchToSingleStrategy(int(regions.SCALE), regions.SIGMA_PX)
        boxes = sorted(search.process(), key=lambda box: -box[2] * box[3])
        masks = torch.zeros(1, CONFIG.regions, *tile.shape[:2])
        for mask, (x, y, width, height) in zip(masks[0], boxes, strict=False):
            mask[y : y + height, x : x + width] = 1

        image = torch.from_numpy(tile).permute(2, 0, 1)[None].float() / 255
        features = self.encoder.forward_features(image).permute(0, 2, 3, 1)
        small = torch.nn.functional.interpolate(masks, features.shape[1:3], mode="bilinear")
        pooled = pool(features, small.flatten(2), CONFIG)
        beams = beam_search(self.decoder, pooled, CONFIG.beam, CAPTION_WORDS)
        looked = torch.einsum("r,rhw->hw", beams.attention[0, 0, 0], masks[0])
        return list(rasterio.features.shapes((looked > looked.mean()).numpy().astype(np.uint8)))
