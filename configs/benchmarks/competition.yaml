# --files names a folder with competition/; docs/benchmarks.md says what that holds.
version: 1
title: The UAI 2022 competition
competition:
  folder: ${files}/competition
  seconds: 10
  methods: [auto, toulbar2]
