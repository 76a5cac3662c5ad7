"""Arrays to words and attention. Nothing here imports a GIS library."""

import os

# ONNX Runtime reports to Microsoft as it is imported, before any call could turn that off.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
