"""`tomolens view`: a server on loopback that shows scans and their results in the browser."""
