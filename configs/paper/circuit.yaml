# The paper's settings for circuits (appendices A.1, A.3 and B.2). For SSMP add
# --training.algorithm ssmp. The paper gives no figure for the lines marked "ours"; it picks
# alpha by cross-validation from 0.001, 0.01, ..., 1000.
version: 1
data:
  batch_size: 512
  samples: 8000
student:
  hidden: [128, 256, 512]
  dropout: 0.1  # ours
  batch_norm: true  # ours; without it every query gets the same answer
  feature_rounds: 0
  output_rounds: 0
training:
  algorithm: guide
  learning_rate: 0.003  # ours
  weight_decay: 0
  plateau_factor: 0.9
  alpha: 0.01  # ours
  student_steps: 1
  polish: none
  teacher:
    steps: 100
    learning_rate: 0.001  # ours
    alpha: ${training.alpha}
    temperature: 0
    gradient: paper
itself:
  steps: 100
  learning_rate: 0.001  # ours
  alpha: ${training.alpha}
  temperature: 0
  gradient: paper
  group_size: 512
method: itself
trainer:
  max_epochs: 20
