# A W&B sweep, not a preset: `wandb sweep callbacks/sweep.yaml`, then run the agent that it prints
# with MODEL_FILE set.
program: anympe
method: bayes
metric: {name: val/gap, goal: minimize}
parameters:
  training.teacher.alpha: {values: [0, 0.001, 0.01, 0.1, 1, 10, 100, 1000]}
  training.learning_rate: {distribution: log_uniform_values, min: 0.0001, max: 0.01}
  training.teacher.learning_rate: {distribution: log_uniform_values, min: 0.0001, max: 0.01}
command:
  - ${env}
  - ${program}
  - fit
  - --config=configs/guide.yaml
  - --config=callbacks/sweep_run.yaml
  - ${args}
