"""The student's layers unless the user brings their own."""

from torch import Tensor, nn

from anympe_lightning.config.settings import StudentSettings

FEWEST_ROWS = 16  # whose statistics are worth using


class BatchNorm(nn.BatchNorm1d):
    """Takes out what all queries share, which a plain network would learn first, and alone.

    ITSELF needs that as much as training does, so it too normalises by the rows at hand.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        if len(inputs) >= FEWEST_ROWS:
            return super().forward(inputs)
        stored = self.running_mean, self.running_var
        return nn.functional.batch_norm(inputs, *stored, self.weight, self.bias, eps=self.eps)


def perceptron(inputs: int, outputs: int, settings: StudentSettings) -> nn.Sequential:
    layers, width = nn.Sequential(), inputs
    for units in settings.hidden:
        norm = [BatchNorm(units)] if settings.batch_norm else []
        block = nn.Linear(width, units), *norm, nn.ReLU(), nn.Dropout(settings.dropout)
        layers.append(nn.Sequential(*block))
        width = units
    output = nn.Linear(width, outputs)
    if settings.feature_rounds:  # an untrained student then answers with its features alone
        nn.init.zeros_(output.weight)
        nn.init.zeros_(output.bias)
    return layers.append(output)
