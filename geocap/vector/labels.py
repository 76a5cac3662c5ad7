"""The values in a raster of nouns. 1 is the model's first noun, 2 its second, and so on."""

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.uint8]

UNMAPPED = 0
FAILED = 254
NODATA = 255
