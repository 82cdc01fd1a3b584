# The Python package, in $(BUILD)/python. One build serves every CPython from 3.10 on.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
PYTHON_INCLUDE = $(shell '$(PYTHON)' -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null)
PYTHON_PACKAGE := $(BUILD)/python/pleat
PYTHON_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard lib/api/python/native/*.c))

.PHONY: python
python: $(PYTHON_PACKAGE)/_native.abi3.so \
	$(patsubst lib/api/python/pleat/%,$(PYTHON_PACKAGE)/%,$(wildcard lib/api/python/pleat/*.py*) lib/api/python/pleat/py.typed)

$(PYTHON_OBJECTS) $(PYTHON_OBJECTS:.o=.tidy): PLEAT_CPPFLAGS += -isystem '$(PYTHON_INCLUDE)'
$(PYTHON_PACKAGE)/_native.abi3.so: $(PYTHON_OBJECTS) $(BUILD)/public/pleat.o
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-Bsymbolic,-z,nodelete $^ $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -ldl -lm -o $@
$(PYTHON_PACKAGE)/%: lib/api/python/pleat/%
	@mkdir -p $(@D)
	cp $< $@

# The tests take it where it can be built; an interpreter cannot load an instrumented one.
ifneq ($(filter unit-tests tidy,$(MAKECMDGOALS)),)
ifneq ($(wildcard $(PYTHON_INCLUDE)/Python.h),)
unit-tests: $(if $(SANITIZE)$(findstring -linux-,$(CC)),,python)
tidy: $(PYTHON_OBJECTS:.o=.tidy)
endif
endif
