"""What is predicted: losses, metrics and calibration."""
