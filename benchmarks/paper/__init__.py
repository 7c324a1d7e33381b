"""The experiments of the MTNMF paper (Jin et al. 2015): `python -m benchmarks.paper`."""
