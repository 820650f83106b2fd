"""Engines run stages: plain functions from tables to tables, one partition at a time."""
