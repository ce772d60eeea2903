"""Layout of figures, with no Qt: for the window and for whatever else draws them."""
