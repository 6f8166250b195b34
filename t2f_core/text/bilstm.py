"""The BiLSTM of Eq. 16."""

import torch
from torch import Tensor, nn


class BiLstm(nn.Module):
    """Equal to a bidirectional `nn.LSTM` on packed sequences.

    Packing disables the CPU's fused kernels, so the backward direction takes each sequence reversed within
    its own length, and padding always follows the states that are used.
    """

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        widths = [inputs] + [2 * hidden] * (layers - 1)
        self.forwards = nn.ModuleList(nn.LSTM(width, hidden, batch_first=True) for width in widths)
        self.backwards = nn.ModuleList(nn.LSTM(width, hidden, batch_first=True) for width in widths)
        self.dropout = nn.Dropout(dropout)
        for name, bias in self.named_parameters():
            if "bias_hh" in name:  # a high forget-gate bias lets early tokens influence the last state
                nn.init.constant_(bias[hidden : 2 * hidden], 3.0)

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        """`words` [B, T, H] of `lengths` [B] -> both directions' last states, concatenated: [B, 2 * hidden]."""
        return self.compute_states(words, lengths)[1]

    def compute_states(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The concatenated states [B, T, 2 * hidden] of `words` of `lengths`, and the result of `forward`."""
        rows = torch.arange(len(words), device=words.device)
        reversed_steps = (lengths[:, None] - 1 - torch.arange(words.shape[1], device=words.device)) % words.shape[1]
        index = (rows[:, None] * words.shape[1] + reversed_steps).flatten()

        def reverse_sequences(x: Tensor) -> Tensor:
            return x.flatten(0, 1).index_select(0, index).view_as(x)

        for layer, (forward, backward) in enumerate(zip(self.forwards, self.backwards, strict=True)):
            if layer:
                words = self.dropout(words)
            forward_states = forward(words)[0]
            backward_states = reverse_sequences(backward(reverse_sequences(words))[0])
            words = torch.cat([forward_states, backward_states], dim=2)
        return words, torch.cat([forward_states[rows, lengths - 1], backward_states[:, 0]], dim=1)
