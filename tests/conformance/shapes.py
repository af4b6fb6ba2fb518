"""Pictures of squares, discs and triangles, and a detector's training on them."""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torchvision.ops import box_iou, generalized_box_iou_loss

NAMES = ["square", "disc", "triangle"]
SIZE, STRIDES = 64, (8, 16, 32)


def picture(random, width, height):
    """Up to three bright shapes on a dark ground, and a row of x1, y1, x2, y2, class for each."""
    image = Image.new("RGB", (width, height), tuple(random.integers(0, 90, 3)))
    draw, found = ImageDraw.Draw(image), []
    for _ in range(3):
        side = int(random.uniform(0.22, 0.45) * max(width, height))
        x, y = random.integers(0, [width - side, height - side])
        box = [x, y, x + side, y + side]
        if found and box_iou(torch.tensor([box]), torch.tensor(found)[:, :4]).any():
            continue
        kind, colour = random.integers(3), tuple(random.integers(150, 256, 3))
        right, bottom = x + side - 1, y + side - 1
        if NAMES[kind] == "triangle":
            draw.polygon([(x, bottom), (right, bottom), ((x + right) / 2, y)], colour)
        else:
            (draw.ellipse if kind else draw.rectangle)([x, y, right, bottom], colour)
        found.append([*box, kind])
    return image, np.array(found, np.float32)


def _letterboxed(random):
    """A picture is drawn at twice the input's size, so that its edges are soft."""
    size = random.permutation([SIZE, 2 * random.integers(SIZE // 4, SIZE // 2 + 1)])
    image, found = picture(random, *(2 * size))
    corner, whole = (SIZE - size) // 2, Image.new("RGB", (SIZE, SIZE), (114,) * 3)
    whole.paste(image.reduce(2), tuple(corner))
    found[:, :4] = found[:, :4] / 2 + np.tile(corner, 2)
    return np.moveaxis(np.asarray(whole, np.float32) / 255, -1, 0), found


def _batch(random, centres, count):
    """Each cell whose centre is well inside a shape is to give that shape's box and class."""
    pictures = []
    boxes, classes = np.zeros((count, len(centres), 4)), np.zeros((count, len(centres), 3))
    for index in range(count):
        array, found = _letterboxed(random)
        pictures.append(array)
        for *box, kind in found:
            low, high = np.reshape(box, (2, 2))
            inside = (np.abs(centres - (low + high) / 2) < 0.35 * (high - low)).all(1)
            boxes[index, inside], classes[index, inside, int(kind)] = box, 1
    return [torch.tensor(np.array(each, np.float32)) for each in (pictures, boxes, classes)]


def train(module, steps=600):
    random = np.random.default_rng(0)
    cells = [(np.indices((SIZE // each,) * 2)[::-1] + 0.5) * each for each in STRIDES]
    centres = np.concatenate([each.reshape(2, -1).T for each in cells])
    with torch.no_grad():
        for head in (module.small, module.medium, module.large):
            head.scores[-1].bias.fill_(-3)
            head.sides[-1].bias.copy_(-0.6 * torch.arange(16.0).repeat(4))
    optimiser = torch.optim.AdamW(module.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(steps):
        pictures, boxes, classes = _batch(random, centres, 16)
        given_boxes, scores = module(pictures).transpose(1, 2).split([4, 3], 2)
        chosen = classes.any(2)
        loss = F.binary_cross_entropy(scores, classes, reduction="sum") / chosen.sum()
        loss += 2 * generalized_box_iou_loss(given_boxes[chosen], boxes[chosen], "mean")
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return module.eval()
