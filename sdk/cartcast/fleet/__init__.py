"""Running many shops unattended."""
