"""The `protect` transform, which copies numbers, markup and names into a translation unchanged.

A span is a part of a line that must be copied. A placeholder is the token that stands for a span
in the model's input and output.
"""
