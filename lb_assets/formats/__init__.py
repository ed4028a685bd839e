"""One module per file format: a path in, typed arrays or a frame out."""
