"""`python -m thaw` is the `thaw` command."""

from thaw_command import main

main()
