"""The table of checkers."""

from nitless.checks.checkers.languages.c import C_COMPILER, CPP_COMPILER
from nitless.checks.checkers.languages.go import GOPLS
from nitless.checks.checkers.languages.java import JAVAC
from nitless.checks.checkers.languages.python import TY
from nitless.checks.checkers.languages.typescript import TSC

CHECKERS = (TY, TSC, GOPLS, C_COMPILER, CPP_COMPILER, JAVAC)
