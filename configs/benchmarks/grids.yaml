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
  ours: {config: configs/guide.yaml, train: false}
alpha: {students: [GUIDE, SSMP, random], judge: SSMP + ITSELF}
methods:
  AOBB: {method: aobb, time_limit: 60}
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
  GUIDE + ITSELF beats AOBB: {method: GUIDE + ITSELF, beats: [AOBB]}
baseline: AOBB
curves: {students: [random, SSMP, GUIDE], layers: [1], steps: 1000}
