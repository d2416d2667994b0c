"""Tests of the whole estimator on the user's own log, by questions whose answers are known."""
