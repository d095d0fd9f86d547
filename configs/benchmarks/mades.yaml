version: 1
title: "The paper's MADEs"
models:
  nltcs: {learn: made}
  msnbc: {learn: made}
  kdd: {learn: made}
  plants: {learn: made}
  baudio: {learn: made}
  jester: {learn: made}
  bnetflix: {learn: made}
  accidents: {learn: made}
  mushrooms: {learn: made}
  connect4: {learn: made, test: connect4.valid}
  tretail: {learn: made}
  rcv1: {learn: made, dataset: rcv1.valid}  # its other splits are not to be had, so it is not held out
  dna: {learn: made}
  book: {learn: made}
  cwebkb: {learn: made}
  cr52: {learn: made}
  c20ng: {learn: made}
  moviereview: {learn: made}
  bbc: {learn: made}
  ad: {learn: made}
query_ratios: [0.5, 0.7, 0.8, 0.9]
queries: 1000
students:
  GUIDE: {config: configs/paper/made.yaml}
  SSMP: {config: configs/paper/made.yaml, settings: {training: {algorithm: ssmp}}}
  random: {config: configs/paper/made.yaml, train: false}
alpha: {students: [GUIDE, SSMP, random], judge: SSMP + ITSELF}
methods:
  HC: {method: hill_climb, time_limit: 60}
  SSMP: {method: single_pass, student: SSMP}
  GUIDE: {method: single_pass, student: GUIDE}
  SSMP + ITSELF: {method: itself, student: SSMP}
  GUIDE + ITSELF: {method: itself, student: GUIDE}
  "ours: beam": {method: beam}
  "ours: auto": {method: auto}
claims:
  GUIDE beats SSMP in one pass: {method: GUIDE, beats: [SSMP]}
  GUIDE beats SSMP under ITSELF: {method: GUIDE + ITSELF, beats: [SSMP + ITSELF]}
  ITSELF improves on one pass: {method: GUIDE + ITSELF, beats: [GUIDE]}
  GUIDE + ITSELF beats hill climbing: {method: GUIDE + ITSELF, beats: [HC]}
baseline: HC
curves: {students: [random, SSMP, GUIDE], layers: [1], steps: 1000}
