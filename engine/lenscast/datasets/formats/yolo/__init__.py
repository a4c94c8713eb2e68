"""YOLO: a text file of normalised coordinates for each image, described by `data.yaml` or Darknet's `obj.data`."""
