# GUIDE with the settings that did best across circuits, networks and MADEs.
# `anympe fit --config configs/guide.yaml --print_config` shows every setting.
version: 1
data:
  samples: null  # 16384, or 49152 for an autoregressive model
  batch_size: null  # 512, shared between the devices
student:
  kind: auto  # autoregressive where the model is; else a perceptron, with the settings below
  hidden: [512]
  dropout: 0.2
  feature_rounds: 16
  output_rounds: 8
  rounds: auto
training:
  algorithm: guide
  learning_rate: 0.001
  weight_decay: 1.0
  student_steps: null  # 2, or 24 small ones for an autoregressive student
  polish: auto
  teacher_width: 32
  teacher:
    steps: 5
itself:
  gradient: best_reply
trainer:
  max_epochs: 4
  max_time: "00:00:04:00"  # days:hours:minutes:seconds
