apiVersion: v2
name: abo
description: The abo server, with its resizer, stream workers and a daily build for small shops
version: 0.1.0
kubeVersion: ">=1.27.0-0"
