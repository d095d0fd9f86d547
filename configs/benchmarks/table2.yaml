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
