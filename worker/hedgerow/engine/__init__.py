"""Rounds, experts, policies and the regret ledger: events in, effects out."""
