"""What the Serve page's tests share: bundles to offer it, and its graph as it is drawn."""

import os

from lenscast.runtime.bundle import Bundle, write_manifest


def export(project, name, make, status="verified"):
    bundle = Bundle(make(project.folder / "exports" / name))
    proof = {"target": "onnx", "precision": "fp32", "status": status, "message": ""}
    write_manifest(bundle.folder, bundle.manifest.model_copy(update={"verification": proof}))
    moment = 10**9 + len(list(bundle.folder.parent.iterdir()))
    os.utime(bundle.folder / "bundle.json", (moment, moment))
    return bundle.folder


def edges(page):
    return {name: node.appearance.after for name, node in page.builder.graph.nodes.items()}
