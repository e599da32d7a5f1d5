"""A regular package, so that it outranks the `tests` that rt-utils installs."""
