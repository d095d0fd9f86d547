# GUIDE with the settings that did best across circuits, networks and MADEs.
version: 1
student:
  hidden: [256, 256]
  feature_rounds: 16
training:
  algorithm: guide
trainer:
  max_epochs: 8
  max_time: "00:00:04:00"  # days:hours:minutes:seconds
