#!/bin/sh
# workflows/laptop/gpu.sh FILES -o DIR: four workers share one GPU, since reading and jets stay on the CPU.
exec coffea-pu run "$@" --device cuda --executor processes --workers 4
