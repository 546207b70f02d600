"""Every dataset and file format, read into one `Recording`."""
