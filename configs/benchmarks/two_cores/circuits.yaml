# Stack after ../circuits.yaml: fewer models, each trained in full, in two and a half hours on one core.
only: [nltcs, plants, baudio]
query_ratios: [0.5, 0.9]
queries: 512
alpha: {ratio: 0.7}
hill_climb_seconds: 0.002
curves: {layers: [1], steps: 100}
