"""The ground that training and serving share: events, encoding, model bundles and errors."""

import os

# onnxruntime reads this once, on import; without it, it uploads telemetry and stores a device id.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
