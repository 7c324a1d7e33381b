"""The losses, each with its derivatives, link and calibration."""
