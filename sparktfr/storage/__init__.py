"""Locations, filesystems, listing and commit. No record format, no Spark."""
