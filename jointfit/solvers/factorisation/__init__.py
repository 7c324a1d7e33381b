"""MTNMF's factorisation, and its classifier regMVMT."""
