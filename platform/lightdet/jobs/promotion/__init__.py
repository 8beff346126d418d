"""Promotion: prepare, build, measure and judge each target, then publish all of them or none."""
