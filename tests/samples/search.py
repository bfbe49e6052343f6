#!/usr/bin/env python3
"""Stands in for an experiment's retrieval."""

import sys

for _ in sys.stdin:
    print('{"context": "Refunds take 5 days."}', flush=True)
