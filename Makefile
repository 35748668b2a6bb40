# Only bootstraps nox; noxfile.py has the sessions.
PYTHON ?= python3
NOX := .nox/bootstrap/bin/nox

.PHONY: demo test nox
demo: $(NOX)
	@$(NOX) -s demo
test: $(NOX)
	@$(NOX)
nox: $(NOX)

$(NOX):
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("Python 3.11 to 3.13 is needed. Name one, as in: make PYTHON=python3.12 demo")'
	$(PYTHON) -m venv .nox/bootstrap
	.nox/bootstrap/bin/pip install --quiet 'nox[uv]'
