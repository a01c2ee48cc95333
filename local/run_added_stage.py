#!/usr/bin/env python3
"""Run a stage that the recipe's own local/ adds, by its name. run.sh starts each in its place with this."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage()
