"""A search: Ray Tune runs trials that Optuna proposes and ASHA stops."""
