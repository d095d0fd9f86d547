# --files names a folder with the UAI competition models under networks/.
version: 1
title: "The paper's 40x40 grids"
models:
  f2: {file: "${files}/networks/grid40x40.f2.wrap.uai", one_chain: true}
  f5: {file: "${files}/networks/grid40x40.f5.wrap.uai", one_chain: true}
  f10: {file: "${files}/networks/grid40x40.f10.wrap.uai", one_chain: true}
  f15: {file: "${files}/networks/grid40x40.f15.wrap.uai", one_chain: true}
query_ratios: [0.5, 0.7, 0.8, 0.9]
queries: 1000
students:
  GUIDE: {config: configs/paper/network.yaml}
  SSMP: {config: configs/paper/network.yaml, settings: {training: {algorithm: ssmp}}}
  random: {config: configs/paper/network.yaml, train: false}
  default: {config: configs/guide.yaml}
methods:
  AOBB: {method: aobb, time_limit: 60}
  SSMP: {method: single_pass, student: SSMP}
  GUIDE: {method: single_pass, student: GUIDE}
  SSMP + ITSELF: {method: itself, student: SSMP}
  GUIDE + ITSELF: {method: itself, student: GUIDE}
  default, one pass: {method: single_pass, student: default}
  default + ITSELF: {method: itself, student: default}
  auto: {method: auto, student: default}
baseline: AOBB
curves: {students: [random, SSMP, GUIDE], layers: [1], steps: 1000}
