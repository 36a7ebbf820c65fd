"""Loads a program on a device, and launches it there."""
