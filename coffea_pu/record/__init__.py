"""The event record, which every format is read into and every method takes."""
