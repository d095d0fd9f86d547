# --files names a folder with the UAI competition models under networks/.
version: 1
title: "The paper's Table 2"
models:
  Grids_17, one chain: {file: "${files}/networks/Grids_17.uai", one_chain: true}
  Grids_18, one chain: {file: "${files}/networks/Grids_18.uai", one_chain: true}
  Segmentation_14, one chain: {file: "${files}/networks/Segmentation_14.uai", one_chain: true}
  Segmentation_15, one chain: {file: "${files}/networks/Segmentation_15.uai", one_chain: true}
  Grids_17, independent: {file: "${files}/networks/Grids_17.uai"}
  Grids_18, independent: {file: "${files}/networks/Grids_18.uai"}
  Segmentation_14, independent: {file: "${files}/networks/Segmentation_14.uai"}
  Segmentation_15, independent: {file: "${files}/networks/Segmentation_15.uai"}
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
