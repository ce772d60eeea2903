"""Events over time, in lanes, with the handles that choose a scene."""
