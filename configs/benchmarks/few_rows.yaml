# For the paper's objective, add --local_estimates.objective paper.
version: 1
title: Repairing models that were learned from 100 rows
seeds: [0, 1, 2]
local_estimates:
  datasets: [nltcs, kdd, plants, baudio, jester, bnetflix, accidents, dna]
  rows: 100
  real: true
  h: 0
  sigma: 0.03
  samples: 2000
