"""The parts of `everything.py`. `features.py` lists what is timed."""
