"""Calibration and prior trackers: arrays in, arrays out."""
