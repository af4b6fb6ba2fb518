"""Networks of the zoo that no library here has, written in PyTorch from their papers."""

import torch
import torch.nn.functional as F
import torchvision
from torch import nn


def conv_norm(inputs, outputs, kernel=1, stride=1, dilation=1, act=True):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU() if act else nn.Identity())


class CbamBlock(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.body = nn.Sequential(
            conv_norm(inputs, outputs, 3, stride), conv_norm(outputs, outputs, 3, act=False)
        )
        hidden = outputs // 16
        self.mlp = nn.Sequential(nn.Linear(outputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
        self.where = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        self.skip = conv_norm(inputs, outputs, 1, 2, act=False) if stride > 1 else nn.Identity()

    def forward(self, x):
        y = self.body(x)
        y = y * (self.mlp(y.mean((2, 3))) + self.mlp(y.amax((2, 3)))).sigmoid()[..., None, None]
        y = y * self.where(torch.stack([y.mean(1), y.amax(1)], 1)).sigmoid()
        return F.relu(y + self.skip(x))


def cbam():
    layers = [conv_norm(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)]
    for inputs, outputs in [(64, 64), (64, 128), (128, 256), (256, 512)]:
        layers += [CbamBlock(inputs, outputs, outputs // inputs), CbamBlock(outputs, outputs, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


class DeepLabV3Plus(nn.Module):
    """The backbone and the pyramid are torchvision's."""

    def __init__(self):
        super().__init__()
        resnet = torchvision.models.resnet50(replace_stride_with_dilation=[False, False, True])
        layers = list(resnet.children())
        self.fine, self.coarse = nn.Sequential(*layers[:5]), nn.Sequential(*layers[5:8])
        self.aspp = torchvision.models.segmentation.deeplabv3.ASPP(2048, [6, 12, 18])
        self.detail = conv_norm(256, 48)
        self.head = nn.Sequential(
            conv_norm(304, 256, 3), conv_norm(256, 256, 3), nn.Conv2d(256, 21, 1)
        )

    def forward(self, x):
        def grown(y, like):
            return F.interpolate(y, like.shape[2:], mode="bilinear", align_corners=True)

        fine = self.fine(x)
        context = grown(self.aspp(self.coarse(fine)), fine)
        return grown(self.head(torch.cat([context, self.detail(fine)], 1)), x)


class HiFiGan(nn.Module):
    def __init__(self, width=128):
        super().__init__()
        self.first, self.stages = nn.Conv1d(80, width, 7, padding=3), nn.ModuleList()
        for kernel in (16, 16, 4, 4):
            up = nn.ConvTranspose1d(width, width := width // 2, kernel, kernel // 2, kernel // 4)
            chains = [
                nn.ModuleList(self.residual(width, size, rate) for rate in (1, 3, 5))
                for size in (3, 7, 11)
            ]
            self.stages.append(nn.ModuleList([up, *chains]))
        self.last = nn.Conv1d(width, 1, 7, padding=3)

    @staticmethod
    def residual(width, kernel, dilation):
        return nn.Sequential(
            nn.LeakyReLU(0.1),
            nn.Conv1d(width, width, kernel, padding=kernel // 2 * dilation, dilation=dilation),
            nn.LeakyReLU(0.1),
            nn.Conv1d(width, width, kernel, padding=kernel // 2),
        )

    def forward(self, mel):
        x = self.first(mel)
        for up, *chains in self.stages:
            x, total = up(F.leaky_relu(x, 0.1)), 0
            for chain in chains:
                y = x
                for residual in chain:
                    y = y + residual(y)
                total = total + y
            x = total / len(chains)
        return self.last(F.leaky_relu(x)).tanh()
