# Builds the library into $(BUILD) and the tools into $(BIN). `make SANITIZE=address,undefined BUILD=... BIN=...`
# builds an instrumented copy beside the usual one. `make install` and `make uninstall` take PREFIX, LIBDIR, DESTDIR
# and PROGRAM_PREFIX, which goes before the tools' names; `make deb` takes the last.
VERSION := 0.1.0
BUILD ?= build
BIN ?= bin
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CFLAGS ?= -O2 -g
OBJCOPY ?= objcopy
PKG_CONFIG ?= pkg-config
CLANG_TIDY ?= clang-tidy

PACKAGES := hdf5 zlib libdeflate json-c libutf8proc
# Fused multiply-adds are written out where they are wanted, so that no compiler choice changes a result's bits.
PLEAT_CFLAGS := -std=gnu11 -Wall -Wextra $(WERROR) -ffp-contract=off -fno-math-errno -pthread -fPIC -fvisibility=hidden
PLEAT_CPPFLAGS := -Ilib -Ilib/include -Itools -I$(BUILD) -D_GNU_SOURCE -DPLEAT_VERSION='"$(VERSION)"' \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
PLEAT_LIBS := @$(BUILD)/hdf5.flags $(shell $(PKG_CONFIG) --libs $(filter-out hdf5,$(PACKAGES))) -ldl -lm
ifdef SANITIZE
PLEAT_CFLAGS += -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
# Older sanitizer runtimes crash at random when a kernel spreads position-independent programs widely.
PLEAT_LIBS += -no-pie
endif
COMPILE = $(CC) $(PLEAT_CPPFLAGS) $(CPPFLAGS) $(PLEAT_CFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(PLEAT_CFLAGS) $(CFLAGS) $(LDFLAGS)

# The sources in lib/engine/cpu/isa are compiled once for each instruction set, and one is chosen at run time.
ISAS := base $(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),avx2 avx512)
ISA_FLAGS_avx2 := -mavx2 -mfma
ISA_FLAGS_avx512 := -mavx512f -mavx512dq -mavx512vl -mfma
ISA_FLAGS_bf16 := $(ISA_FLAGS_avx512) -mavx512bw -mavx512bf16 -DPL_PAIRED
ISA_SOURCES := $(wildcard lib/engine/cpu/isa/*.c)

LIB_SOURCES := $(filter-out $(ISA_SOURCES),$(wildcard lib/*/*.c lib/*/*/*.c))
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/%.o) \
	$(foreach isa,$(ISAS),$(ISA_SOURCES:%.c=$(BUILD)/%.$(isa).o)) \
	$(if $(filter avx512,$(ISAS)),$(BUILD)/lib/engine/cpu/isa/product.bf16.o)
CLI_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tools/*/*.c))
TOOLS := $(patsubst tools/%.c,$(BIN)/%,$(wildcard tools/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c) tests/cuda/compile.c)
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(filter-out %_test.c,$(wildcard tests/unit/*.c)))
ARCHIVES := $(BUILD)/libcli.a $(BUILD)/libpleat.a

.PHONY: all library install uninstall deb unit-tests tidy clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(TOOLS) $(if $(SANITIZE),,library)

include lib/run/ranks/module.mk
-include lib/api/python/module.mk

unit-tests: $(UNIT_TESTS)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

define ISA_RULE
$$(BUILD)/%.$(1).o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) $$(ISA_FLAGS_$(1)) -DPL_ISA=$(1) -c $$< -o $$@
endef
$(foreach isa,$(ISAS) bf16,$(eval $(call ISA_RULE,$(isa))))

# Clang interleaves independent chains of its own accord, and has no such options.
$(foreach name,map along,$(ISAS:%=$(BUILD)/lib/engine/cpu/isa/$(name).%.o)): PLEAT_CFLAGS += \
	$(if $(findstring clang,$(shell $(CC) --version)),,-fschedule-insns -fsched-pressure)

# The bundled models are part of the library, so that the tools work from any folder.
$(BUILD)/bundled.inc: $(wildcard data/*.pleat) data
	@mkdir -p $(@D)
	for file in data/*.pleat; do \
		name=$$(basename "$$file" .pleat); \
		printf 'BUNDLED("%s", pl_text_of_%s, "%s")\n' "$$name" "$$(echo "$$name" | tr .- __)" "$$file"; \
	done >$@
$(BUILD)/lib/model/lang/bundled.o: $(BUILD)/bundled.inc
$(BUILD)/lib/model/pretrained/bundled.o: data/encoders.json

# So are the CUDA kernels' sources, and the headers that they share with the CPU's.
$(BUILD)/lib/engine/cuda/compiler.o: $(wildcard lib/engine/cuda/gpu/*) lib/base/hash.h lib/model/ir/draw.h lib/model/ir/pointwise.h lib/model/weights/formulas.h

$(BUILD)/libpleat.a: $(LIB_OBJECTS)
$(BUILD)/libcli.a: $(CLI_OBJECTS)
$(BUILD)/libunit.a: $(UNIT_SUPPORT)
$(ARCHIVES) $(BUILD)/libunit.a:
	$(RM) $@
	$(AR) rcs $@ $^

# The shared HDF5 loads some thirty libraries for cloud storage, which is most of the time that a tool takes to start.
# So the static one is used wherever it links without them.
HDF5_STATIC := $(shell $(PKG_CONFIG) --libs-only-L hdf5) -l:libhdf5.a -lsz -lz
$(BUILD)/hdf5.flags:
	@mkdir -p $(@D)
	@if echo 'int H5open(void); int main(void) { return H5open(); }' | \
		$(LINK) -x c - $(HDF5_STATIC) -ldl -lm -o $(@D)/hdf5.probe 2>/dev/null; \
	then echo '$(HDF5_STATIC)'; else $(PKG_CONFIG) --libs hdf5; fi >$@
$(TOOLS) $(UNIT_TESTS): | $(BUILD)/hdf5.flags

WRAPPED_ALLOCATORS := -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--undefined=__wrap_malloc
$(BIN)/%: $(BUILD)/tools/%.o $(ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) $(WRAPPED_ALLOCATORS) $^ $(PLEAT_LIBS) -o $@

OPENBLAS_LIBS = -Wl,--as-needed $(shell $(PKG_CONFIG) --libs openblas)
$(BUILD)/tests/unit/%_test: $(BUILD)/tests/unit/%_test.o $(BUILD)/libunit.a $(BUILD)/libpleat.a
	$(LINK) $^ $(PLEAT_LIBS) $(OPENBLAS_LIBS) -o $@

$(BUILD)/scripts/bench/products: $(BUILD)/scripts/bench/products.o $(BUILD)/libpleat.a | $(BUILD)/hdf5.flags
	$(LINK) $^ $(PLEAT_LIBS) $(OPENBLAS_LIBS) -o $@

# The library for other programs has only what the public interface needs, and shows no other symbol. It uses the shared
# HDF5, which those programs may use too.
SONAME := libpleat.so.0
LIBRARY_LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -ldl -lm -pthread
library: $(BUILD)/public/libpleat.a $(BUILD)/public/$(SONAME)
$(BUILD)/public/pleat.o: $(filter $(BUILD)/lib/api/%,$(LIB_OBJECTS)) $(BUILD)/libpleat.a
	@mkdir -p $(@D)
	$(CC) -r -nostdlib $^ -o $@
	$(OBJCOPY) --wildcard --keep-global-symbol='pleat_*' $@
$(BUILD)/public/libpleat.a: $(BUILD)/public/pleat.o
	$(AR) rcs $@ $^
$(BUILD)/public/$(SONAME): $(BUILD)/public/pleat.o
	$(LINK) -shared -Wl,-soname,$(SONAME),-z,defs,-z,nodelete $^ $(LIBRARY_LIBS) -o $@
$(BUILD)/public/graph-conv: data/examples/graph-conv.c $(BUILD)/public/$(SONAME)
	$(LINK) -Ilib/include $^ -Wl,-rpath,'$$ORIGIN' -o $@

INSTALL_SETTINGS := PREFIX LIBDIR DESTDIR PROGRAM_PREFIX BUILD BIN VERSION SONAME LIBRARY_LIBS
INSTALL = $(foreach name,$(INSTALL_SETTINGS),$(name)='$($(name))') scripts/package/install
install: all
install uninstall:
	@$(INSTALL) $@

deb: override DESTDIR = $(BUILD)/deb/debian/pleat
deb: override PREFIX = /usr
deb: override LIBDIR = /usr/lib/$(shell dpkg-architecture -qDEB_HOST_MULTIARCH)
deb: all
	@$(RM) -r $(BUILD)/deb
	@$(INSTALL) install
	@scripts/package/deb $(BUILD)/deb $(VERSION)

$(BUILD)/tests/cuda/compile: $(BUILD)/tests/cuda/compile.o $(BUILD)/libpleat.a
	$(LINK) $^ $(PLEAT_LIBS) -o $@

# See scripts/fuzz.
$(BUILD)/fuzzer: $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/fuzz/*.c)) $(BUILD)/libpleat.a | $(BUILD)/hdf5.flags
	$(LINK) -fsanitize=fuzzer $^ $(PLEAT_LIBS) -o $@

# A file is checked again whenever its object is rebuilt.
TIDY = $(CLANG_TIDY) --quiet $< -- $(PLEAT_CPPFLAGS) -std=gnu11
tidy: $(patsubst %.c,$(BUILD)/%.tidy,$(LIB_SOURCES) $(wildcard tools/*.c tools/*/*.c tests/unit/*.c tests/fuzz/*.c) $(ISA_SOURCES))
$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	$(TIDY)
	@touch $@
$(ISA_SOURCES:%.c=$(BUILD)/%.tidy): $(BUILD)/%.tidy: %.c $(BUILD)/%.base.o .clang-tidy
	$(TIDY) $(ISA_FLAGS_$(lastword $(ISAS))) -DPL_ISA=$(lastword $(ISAS))
	@touch $@

clean:
	$(RM) -r $(BUILD) $(TOOLS) $(MPI_MODULE)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
