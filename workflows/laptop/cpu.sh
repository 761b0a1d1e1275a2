#!/bin/sh
# workflows/laptop/cpu.sh FILES -o DIR: a quick trial, then the rest on every core. The trial's work is kept.
set -e
coffea-pu run "$@" --device cpu --max-chunks 1
coffea-pu run "$@" --device cpu --executor processes
