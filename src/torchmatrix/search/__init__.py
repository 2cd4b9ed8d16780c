"""Bisection as a pure search: it sees only stacks going in to a `Lab`, and trials coming out."""

from torchmatrix.search.lab import Change, Lab, Stack
from torchmatrix.search.question import Answer, Culprit, Question, Verdict
from torchmatrix.search.verdict import search

__all__ = ["Answer", "Change", "Culprit", "Lab", "Question", "Stack", "Verdict", "search"]
