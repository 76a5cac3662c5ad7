"""`python -m geocap`."""

from geocap.cli import main

main(prog_name="geocap")
