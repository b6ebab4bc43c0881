"""Users' frames, read into the few kinds of column that gpreg works with."""
