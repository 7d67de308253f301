"""A network. It maps a batch of features to a batch of features, before the dense layers.

python -m experiment with net=examples/residual_network.py:Residual net.kwargs.width=64
"""

import flax.linen as nn


class Residual(nn.Module):
    width: int = 32
    blocks: int = 1

    @nn.compact
    def __call__(self, features):
        x = nn.Dense(self.width)(features.reshape(len(features), -1))
        for _ in range(self.blocks):
            x = x + nn.Dense(self.width)(nn.relu(nn.Dense(self.width)(nn.LayerNorm()(x))))
        return nn.tanh(x)
