#!/bin/sh
# Run this in a project. Each night at 02:00, `ferrule serve` has the agent write REPORT.md.
# The job may run the tests, and no other command that would ask.
exec ferrule schedule add '0 2 * * *' \
    'Run `python3 -m unittest`, then write the outcome to REPORT.md.' \
    --allow 'python3 -m unittest' --timeout 900 --expires never "$@"
