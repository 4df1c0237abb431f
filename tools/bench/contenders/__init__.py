"""The training benchmark's models, in each framework. `training.py` runs them."""
