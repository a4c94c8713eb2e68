"""Losses. Each is a function of outputs and targets that gives the mean over a batch."""

from lenscast.loss.functions import arcface, binary, cross_entropy, ctc, dice, focal, huber, iou, mse

__all__ = ["arcface", "binary", "cross_entropy", "ctc", "dice", "focal", "huber", "iou", "mse"]
