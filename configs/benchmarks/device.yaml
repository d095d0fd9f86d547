# `make gpu-check` runs this. It needs no outside data.
version: 1
title: A device against the same machine's CPU
models:
  circuit: {file: digits}
  grid: {grid: 20}
  MADE: {file: digits_made}
speed:
  device: cuda
  rows: 4096
  against_cpu: {circuit: itself, grid: itself, MADE: beam}
