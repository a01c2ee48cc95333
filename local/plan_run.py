#!/usr/bin/env python3
"""run.sh's first step: read the options, check what the chosen stages need, and list those with work to do."""

from khumbu.cli.main import plan_run

if __name__ == "__main__":
    plan_run()
