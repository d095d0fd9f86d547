# What each run of sweep.yaml stacks: a folder of its own, and labels from the teacher alone, so
# that the teacher's settings show.
model_file: ${oc.env:MODEL_FILE}
run_dir: runs/sweep/${oc.env:WANDB_RUN_ID}
training:
  polish: none
  teacher: {steps: 50}
wandb:
  project: ${oc.env:WANDB_PROJECT,anympe}
