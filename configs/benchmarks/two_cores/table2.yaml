# Stack after ../table2.yaml: fewer models, each trained in full, in about an hour on one core.
only: ["Grids_17, one chain", "Segmentation_14, one chain"]
query_ratios: [0.5, 0.9]
queries: 512
alpha: {ratio: 0.7}
methods: {AOBB: {time_limit: 0.1}}
