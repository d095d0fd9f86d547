version: 1
title: The choice of alpha by five-fold cross-validation
models:
  nltcs: {learn: spn}
  plants: {learn: spn}
  baudio: {learn: spn}
  dna: {learn: spn}
query_ratios: [0.5, 0.9]
cross_validate: true
seeds: [0, 1, 2, 3, 4]
queries: 1000
students:
  a0: {config: configs/paper/circuit.yaml, settings: {training: {alpha: 0.001}}}
  a1: {config: configs/paper/circuit.yaml, settings: {training: {alpha: 0.01}}}
  a2: {config: configs/paper/circuit.yaml, settings: {training: {alpha: 0.1}}}
  a3: {config: configs/paper/circuit.yaml, settings: {training: {alpha: 1}}}
  a4: {config: configs/paper/circuit.yaml, settings: {training: {alpha: 10}}}
  a5: {config: configs/paper/circuit.yaml, settings: {training: {alpha: 100}}}
  a6: {config: configs/paper/circuit.yaml, settings: {training: {alpha: 1000}}}
methods:
  alpha 0.001: {method: itself, student: a0}
  alpha 0.01: {method: itself, student: a1}
  alpha 0.1: {method: itself, student: a2}
  alpha 1: {method: itself, student: a3}
  alpha 10: {method: itself, student: a4}
  alpha 100: {method: itself, student: a5}
  alpha 1000: {method: itself, student: a6}
baseline: alpha 0.01
