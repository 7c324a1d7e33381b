"""`python -m jointfit_cli`."""

from jointfit_cli.main import main

main()
