version: 1
title: "The paper's circuits"
models:
  nltcs: {learn: spn}
  msnbc: {learn: spn}
  kdd: {learn: spn}
  plants: {learn: spn}
  baudio: {learn: spn}
  jester: {learn: spn}
  bnetflix: {learn: spn}
  accidents: {learn: spn}
  mushrooms: {learn: spn}
  connect4: {learn: spn, test: connect4.valid}
  tretail: {learn: spn}
  rcv1: {learn: spn, dataset: rcv1.valid}  # its other splits are not to be had, so it is not held out
  dna: {learn: spn}
  book: {learn: spn}
  cwebkb: {learn: spn}
  cr52: {learn: spn}
  c20ng: {learn: spn}
  moviereview: {learn: spn}
  bbc: {learn: spn}
  ad: {learn: spn}
query_ratios: [0.1, 0.3, 0.5, 0.7, 0.8, 0.9]
queries: 1000
students:
  GUIDE: {config: configs/paper/circuit.yaml}
  SSMP: {config: configs/paper/circuit.yaml, settings: {training: {algorithm: ssmp}}}
  random: {config: configs/paper/circuit.yaml, train: false}
  ours: {config: configs/guide.yaml, train: false}
alpha: {students: [GUIDE, SSMP, random], judge: SSMP + ITSELF}
methods:
  MAX: {method: max}
  DeeProb MAX: {method: max_deeprob}
  ML: {method: ml}
  Seq: {method: seq}
  SSMP: {method: single_pass, student: SSMP}
  GUIDE: {method: single_pass, student: GUIDE}
  SSMP + ITSELF: {method: itself, student: SSMP}
  GUIDE + ITSELF: {method: itself, student: GUIDE}
  "ours: ITSELF": {method: itself, student: ours}
  "ours: auto": {method: auto}
claims:
  GUIDE beats SSMP in one pass: {method: GUIDE, beats: [SSMP]}
  GUIDE beats SSMP under ITSELF: {method: GUIDE + ITSELF, beats: [SSMP + ITSELF]}
  ITSELF improves on one pass: {method: GUIDE + ITSELF, beats: [GUIDE]}
  GUIDE + ITSELF beats the baselines: {method: GUIDE + ITSELF, beats: [MAX, DeeProb MAX, ML, Seq]}
  MAX beats one pass: {method: MAX, beats: [SSMP, GUIDE]}
  DeeProb MAX beats one pass: {method: DeeProb MAX, beats: [SSMP, GUIDE]}
  ITSELF is the best start for hill climbing:
    {method: GUIDE + ITSELF, beats: [MAX, DeeProb MAX, ML, Seq, GUIDE], after_climbing: true}
baseline: MAX
hill_climb_seconds: 60
curves: {students: [random, SSMP, GUIDE], layers: [1, 2, 3], steps: 1000}
