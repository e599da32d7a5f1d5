"""`tomolens batch`: one task over many studies, on one machine or a Dask cluster."""
