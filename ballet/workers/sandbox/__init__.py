"""Confines a worker to the paths in a `policy.SandboxPolicy`, with no network. See docs/trust.md.

The caller builds the policy (`project_policy`) and decides whether a sandbox is required (`consent`). The worker
applies it to itself (`mechanism`), with `linux` or `macos`, before it runs contributed code.
"""
