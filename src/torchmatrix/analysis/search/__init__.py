"""Bisection as a pure search: it sees only stacks going in to a `Lab`, and trials coming out."""

from torchmatrix.analysis.search.lab import Change, Lab, Stack
from torchmatrix.analysis.search.question import Answer, Culprit, Question, Verdict
from torchmatrix.analysis.search.verdict import search

__all__ = ["Answer", "Change", "Culprit", "Lab", "Question", "Stack", "Verdict", "search"]
