from torch import nn


class Backwards(nn.Module):
    """A transformer whose parts are defined in the opposite order to their use."""

    def __init__(self, inputs, outputs, width=4, tokens=3):
        super().__init__()
        self.unused = nn.Linear(2, 2).requires_grad_(False)
        self.head = nn.Linear(tokens * width, outputs)
        self.block = nn.TransformerEncoderLayer(width, 2, 8, batch_first=True)
        self.embed = nn.Linear(inputs, tokens * width)
        self.width = width

    def forward(self, inputs):
        tokens = self.embed(inputs.to(self.embed.weight.dtype)).unflatten(1, (-1, self.width))
        return self.head(self.block(tokens).flatten(1))
