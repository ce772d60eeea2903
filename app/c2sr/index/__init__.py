"""A model as numpy columns, and the filter language that works on them."""
