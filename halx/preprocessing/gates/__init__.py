"""The lab's own gates, from a FlowJo workspace or a Gating-ML file.

`gate_file.read_gate_file` parses them without NumPy, before any job runs. `verification.verify_gates` checks
them against each file's events, and `membership.SampleGates` applies them.
"""
