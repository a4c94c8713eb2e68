"""What tests share: drawn data, small bundles, gestures and servers."""
