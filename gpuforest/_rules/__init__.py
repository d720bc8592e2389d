"""The decisions that shape a forest, written once for all three kernel sets.

A rule branches on settings only, never on data, so the same function runs on whole arrays and
compiles for scalars. Rules use only operations that round identically on every device.
"""
