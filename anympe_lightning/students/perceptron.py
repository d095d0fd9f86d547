"""The student's layers unless the user brings their own."""

from torch import nn

from anympe_lightning.config.settings import StudentSettings


def perceptron(inputs: int, outputs: int, settings: StudentSettings) -> nn.Sequential:
    layers, width = nn.Sequential(), inputs
    for units in settings.hidden:
        norm = [nn.BatchNorm1d(units)] if settings.batch_norm else []
        block = nn.Linear(width, units), *norm, nn.ReLU(), nn.Dropout(settings.dropout)
        layers.append(nn.Sequential(*block))
        width = units
    output = nn.Linear(width, outputs)
    if settings.feature_rounds:  # an untrained student then answers with its features alone
        nn.init.zeros_(output.weight)
        nn.init.zeros_(output.bias)
    return layers.append(output)
