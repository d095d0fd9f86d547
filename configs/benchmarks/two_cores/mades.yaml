# Stack after ../mades.yaml: fewer models, in three and a half hours on one core. The teacher takes
# 100 steps where the paper has 1000, and so does ITSELF while alpha is chosen.
only: [dna, nltcs]
query_ratios: [0.5, 0.9]
queries: 512
more_seeds: {dna: [1, 2]}
alpha: {ratio: 0.7, settings: {itself: {steps: 100}}}
students:  # with samples 1, an epoch takes each training row once
  GUIDE: {settings: {data: {samples: 1}, training: {teacher: {steps: 100}}}}
  SSMP: {settings: {data: {samples: 1}}}
methods:
  HC: {time_limit: 0.05}  # about what ITSELF takes
  long HC: {method: hill_climb, time_limit: 1}
claims:
  GUIDE + ITSELF beats hill climbing: {beats: [HC, long HC]}
curves: {students: []}
