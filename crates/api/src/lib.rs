//! Kubernetes objects and manifests, translated to the model.
