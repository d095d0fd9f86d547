"""A ready W&B dashboard: `python -m anympe_lightning.callbacks.workspace ENTITY PROJECT`."""

import argparse
from typing import Any

SECTIONS = {
    "Answers": [["val/gap"], ["val/log_score"], ["val/answered"]],
    "By query ratio": [
        [f"val/log_score_ratio_to_{top}" for top in ("0.25", "0.50", "0.75", "1.00")]
    ],
    "Losses": [["train/student_loss"], ["train/teacher_loss"], ["train/learning_rate"]],
    "Label database": [
        ["train/labels_improved", "train/labels_possible"],
        ["train/label_log_score"],
    ],
}


def build_workspace(entity: str, project: str) -> Any:
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as workspaces

    sections = [
        workspaces.Section(
            name=name,
            panels=[panels.LinePlot(x="trainer/global_step", y=list(metrics)) for metrics in plots],
            is_open=True,
        )
        for name, plots in SECTIONS.items()
    ]
    tables = [
        panels.WeavePanelSummaryTable(table_name=t) for t in ("worst_queries", "itself_curve_table")
    ]
    sections.append(workspaces.Section(name="Queries", panels=list(tables), is_open=True))
    return workspaces.Workspace(entity=entity, project=project, name="any-MPE", sections=sections)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Save the dashboard; needs the `dashboard` extra.")
    parser.add_argument("entity")
    parser.add_argument("project")
    print(build_workspace(**vars(parser.parse_args())).save().url)
