"""The likelihood of θ with η integrated out, and the search for its modes."""
