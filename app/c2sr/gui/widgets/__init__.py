"""The parts that the views are made of.

Qt renders any label or tooltip that looks like HTML, and a trace's text is hostile. None of these parts does.
"""
