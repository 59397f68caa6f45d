"""Dataset tools: validate, repair, stats, convert, fuse and stitch."""
