# make patches train figures [IMAGES=folder] [RUN=name] [DEVICE=cuda] [PYTHON=python3]
# make best | evaluate | mrf | aistats | control [the same variables]
# make simulations [SIZE=full]
# make gpu-check [IMAGES=folder] [RUN=name]
# make test | test-all | lint
# The variables are described in docs/make.md.

IMAGES =
RUN = default
DEVICE = auto
MODELS = one-layer ica one-layer-spline two-layer two-layer-refined two-layer-spline
PATCH_OPTIONS =
TRAIN_OPTIONS =
BEST_OPTIONS =
SIZE = default
PYTHON =
JOBS =

.PHONY: all patches train figures best evaluate mrf aistats control simulations gpu-check test test-all lint
.SUFFIXES:

# A fit gains little from a second core, so up to three run side by side. Their progress bars
# would overwrite each other, and on a dumb terminal they print lines instead.
cores := $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
jobs := $(or $(JOBS),$(firstword $(sort 3 $(filter 1 2,$(cores) $(words $(MODELS))))))
side_by_side := $(if $(filter-out 1,$(jobs)),TERM=dumb OMP_NUM_THREADS=$$((1 + ($(cores) - 1) / (2 * $(jobs)))))
ifeq ($(filter-out all patches train figures,$(MAKECMDGOALS)),)
MAKEFLAGS += -j$(jobs)
else
.NOTPARALLEL:  # the other goals rely on their order
endif

# Text as one word for the shell, whatever it holds.
quote = '$(subst ','\'',$1)'

ifneq ($(shell printf %s $(call quote,$(value RUN)) | grep -Ex '[A-Za-z0-9_][A-Za-z0-9_.-]*'),$(or $(value RUN),?))
$(error RUN must be one name of letters, digits, dots, dashes and underscores)
endif

ifeq ($(PYTHON),)
python := .venv/bin/python
environment := .venv/installed
else
python := $(call quote,$(PYTHON))
endif

run := runs/$(RUN)
patch_file := $(run)/patches.h5
model_files := $(MODELS:%=$(run)/%.h5)
best_file := $(run)/best.h5
more_patches := $(run)/more-patches.h5
# best.h5 takes too long to be made unasked, and is shown only while it fits the patches.
shown_files = $(model_files) $(shell test $(best_file) -nt $(patch_file) && echo $(best_file))
stage_files := $(sort $(model_files) $(run)/two-layer.h5 $(run)/one-layer-spline.h5)
device := --device $(call quote,$(DEVICE))
images := $(if $(value IMAGES),$(call quote,$(value IMAGES)))
code = $(wildcard $(1:%=imstats/%/*.py) $(1:%=imstats/%/*/*.py))

# A step depends on a file whose name is a checksum of its variables.
stamp = $(run)/.$1-$(firstword $(shell { printf '%s\n' $(call quote,$2); $3 } | cksum))
image_listing := $(if $(images),$(if $(PYTHON),$(python),python3) scripts/list_files.py $(images);)
patches_stamp := $(call stamp,patches,$(PATCH_OPTIONS),$(image_listing))
train_stamp := $(call stamp,train,$(DEVICE) $(TRAIN_OPTIONS))
best_stamp := $(call stamp,best,$(DEVICE) $(BEST_OPTIONS))
figures_stamp := $(call stamp,figures,$(MODELS))
figure_files := $(addprefix figures/$(RUN)/,$(shell cat $(figures_stamp) 2>/dev/null))

# A step that is neither a goal nor given a variable keeps what it made, so that a plain
# `make figures` does not replace a run on your images by one on the default photographs.
asked = $(or $(filter all $1,$(or $(MAKECMDGOALS),all)),$(strip $2),$(if $(wildcard $(run)/.$1-*),,new))

all: patches train figures
patches: $(patch_file)
train: $(model_files)
figures: $(figures_stamp)
best: $(best_file)

# They are written whole, so make must not delete one when it is interrupted.
.PRECIOUS: $(stage_files) $(best_file)

$(patch_file): $(if $(call asked,patches,$(images) $(PATCH_OPTIONS)),$(patches_stamp) $(call code,data)) | $(environment)
	$(python) -m imstats patches $(PATCH_OPTIONS) -o $@ $(if $(images),-- $(images))
	@printf %s $(call quote,$(value IMAGES)) > $(run)/.images

$(stage_files): $(run)/%.h5: $(patch_file) $(if $(call asked,train,$(filter-out auto,$(DEVICE)) $(TRAIN_OPTIONS)),$(train_stamp) $(call code,models sampling estimation recipes)) | $(environment)
	$(side_by_side) $(python) -m imstats train $(patch_file) --model $* $(device) $(TRAIN_OPTIONS) $(earlier_stage) -o $@

$(run)/two-layer-refined.h5: $(run)/two-layer.h5
$(run)/two-layer-spline.h5: $(run)/one-layer-spline.h5
earlier_stage = $(addprefix --init ,$(filter $(stage_files),$^))

same_images = $(or $(images),$(if $(shell cat $(run)/.images 2>/dev/null),"$$(cat $(run)/.images)"))

$(more_patches): $(patch_file) | $(environment)
	$(python) -m imstats patches --like $< --count 2000000 --or-all -o $@ $(if $(same_images),-- $(same_images))

$(best_file): $(more_patches) $(best_stamp) $(call code,models sampling estimation recipes)
	$(python) -m imstats train $< --model three-layer --filters 640 --top-units 256 --length 3 $(device) $(BEST_OPTIONS) -o $@
	@rm -f $(run)/.figures-*

$(figures_stamp): $(model_files) $(call code,analysis plots recipes) $(figure_files) | $(environment)
	$(python) -m imstats figures $(patch_file) $(shown_files) $(device) -o figures/$(RUN)
	@rm -f $(run)/.figures-* && ls figures/$(RUN) | grep -Ex '[A-Za-z0-9_.-]+' > $@

# The stamp lists the figures, so that a missing one counts as changed.
figures/$(RUN)/%: ;

evaluate: $(model_files)
	$(python) -m imstats evaluate $(patch_file) $(shown_files) $(device)

# Other experiments, each a run of its own beside RUN.
experiment = $(MAKE) --no-print-directory all RUN=$(RUN)-$@ MODELS=$1 \
	PATCH_OPTIONS=$(call quote,$2 $(value PATCH_OPTIONS)) TRAIN_OPTIONS=$(call quote,$3 $(value TRAIN_OPTIONS))

mrf:
	+$(call experiment,mrf,--size 45 --whitening filter --count 40000 --validation 4000)

aistats:
	+$(call experiment,two-layer,--size 30 --dim 225,--nu 1)

control:
	+$(call experiment,two-layer,--scramble)

# It resumes from its results, so make need not know what is done.
simulations: | $(environment)
	$(python) -m scripts.simulations --size $(call quote,$(value SIZE)) \
		$(call quote,runs/simulations-$(value SIZE).h5) $(call quote,figures/simulations-$(value SIZE))

gpu-check: $(patch_file)
	$(if $(PYTHON),,$(python) -m pip install --quiet --constraint constraints.txt --editable '.[benchmark]')
	$(python) scripts/check_gpu.py $< $(device:'auto'=cuda)

$(patches_stamp) $(train_stamp) $(best_stamp):
	@mkdir -p $(run) && rm -f $(run)/$(firstword $(subst -, ,$(@F)))-* && touch $@

test test-all: | $(environment)
	OMP_NUM_THREADS=1 $(python) -m pytest -n auto --maxprocesses 8 --dist loadfile $(if $(filter test,$@),-m 'not slow')

lint: | $(environment)
	$(python) -m ruff check .
	$(python) -m ruff format --check .
	$(python) -m mypy

.venv/installed: pyproject.toml constraints.txt
	python3 -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
