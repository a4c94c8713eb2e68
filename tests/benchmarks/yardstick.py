"""The baseline for training and loading: ResNet-18 fine-tuned with torchvision's transforms and a DataLoader.

    python tests/benchmarks/yardstick.py load FOLDER [--epochs 5]     times the loader alone
    python tests/benchmarks/yardstick.py train FOLDER [--epochs 5]    times the whole training

FOLDER holds class folders, and every fifth image validates. The figures are printed as JSON. It uses nothing of
Lenscast. Targets are ratios to it, so a change to its workload makes earlier figures incomparable.
"""

import argparse
import json
import os
import time
from pathlib import Path

import timm
import torch
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

GPU = torch.cuda.is_available()


def loaders(folder):
    """The training and validation batches, and the number of classes."""
    augment = (
        v2.RandomResizedCrop(224, scale=(0.35, 1)),
        v2.RandomHorizontalFlip(),
        v2.RandomRotation(10, v2.InterpolationMode.BILINEAR),
        v2.ColorJitter(brightness=0.2, contrast=0.2, saturation=0.2),
    )
    normalize = v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    to_tensor = v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalize
    training = ImageFolder(folder, v2.Compose([*augment, *to_tensor]))
    validation = ImageFolder(folder, v2.Compose([v2.Resize(256), v2.CenterCrop(224), *to_tensor]))
    indices = range(len(training))
    options = {"batch_size": 32, "num_workers": min(os.cpu_count(), 8), "persistent_workers": True, "pin_memory": GPU}
    return (
        DataLoader(Subset(training, [index for index in indices if index % 5]), shuffle=True, **options),
        DataLoader(Subset(validation, indices[::5]), **options),
        len(training.classes),
    )


def time_loading(folder, epochs):
    training, *_ = loaders(folder)
    ends = []
    for _ in range(1 + epochs):  # the first epoch starts the workers and fills the page cache, and is not counted
        images = sum(len(labels) for _, labels in training)
        ends.append(time.perf_counter())
    return {"images_per_s": round(epochs * images / (ends[-1] - ends[0]), 1)}


def time_training(folder, epochs):
    """`seconds` includes building the model and validating after each epoch, and `images_per_s` does not."""
    began, device = time.perf_counter(), "cuda" if GPU else "cpu"
    training, validation, classes = loaders(folder)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes).to(device)
    criterion, optimizer = torch.nn.CrossEntropyLoss(), torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, epochs=epochs, steps_per_epoch=len(training))
    training_seconds = 0
    for _ in range(epochs):
        network.train()
        epoch_began = time.perf_counter()
        for images, labels in training:
            optimizer.zero_grad()
            criterion(network(images.to(device)), labels.to(device)).backward()
            optimizer.step()
            scheduler.step()
        training_seconds += time.perf_counter() - epoch_began
        network.eval()
        with torch.inference_mode():
            correct = sum(int(network(x.to(device)).argmax(1).cpu().eq(y).sum()) for x, y in validation)
    return {
        "seconds": round(time.perf_counter() - began, 1),
        "images_per_s": round(epochs * len(training.dataset) / training_seconds, 1),
        "val_accuracy": round(correct / len(validation.dataset), 4),
    }


if __name__ == "__main__":
    jobs = {"load": time_loading, "train": time_training}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    given = parser.parse_args()
    torch.manual_seed(0)
    print(json.dumps(jobs[given.job](given.folder, given.epochs)))
