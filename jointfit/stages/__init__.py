"""The parts of a fitted model: feature maps, heads, shared spaces and calibration."""
