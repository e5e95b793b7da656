"""What is predicted. A task owns its targets, outputs, metrics and calibration."""
