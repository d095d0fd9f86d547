version: 1
title: "auto on MADEs, in a hundredth of the paper's hill climbing time"
models:
  dna: {learn: made}
  baudio: {learn: made}
query_ratios: [0.5, 0.9]
queries: 4
student_per_ratio: false
students:
  default: {config: configs/guide.yaml}
methods:
  HC 60 s: {method: hill_climb, time_limit: 60}
  per query: {method: itself_per_query, student: default}
  alone 60 ms: {series: alone, time_limit: 0.06}
  student 60 ms: {series: with student, time_limit: 0.06, student: default}
  alone 600 ms: {series: alone, time_limit: 0.6}
  student 600 ms: {series: with student, time_limit: 0.6, student: default}
baseline: HC 60 s
