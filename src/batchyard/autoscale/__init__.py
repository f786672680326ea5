"""Batch's autoscale formula language: presets, a parser and an evaluator."""
