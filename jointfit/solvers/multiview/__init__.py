"""Solvers for tasks whose columns fall into several views of the same rows."""
