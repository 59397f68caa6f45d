"""`merge`, and the pooling of several datasets that `split` shares."""
