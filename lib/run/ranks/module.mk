# The optional module through which `train` uses MPI. It is built for the MPI that MPICC belongs to, if there is one that
# works with this compiler, and lies hidden beside the tools.
MPICC ?= mpicc
MPI_MODULE := $(BIN)/.pleat-mpi.so
MPI_COMMAND := $(if $(MPICC),$(shell $(MPICC) -show 2>/dev/null))
MPI_FLAGS := $(wordlist 2,$(words $(MPI_COMMAND)),$(MPI_COMMAND))
MPI_FLAGS += $(foreach folder,$(filter -L%,$(MPI_FLAGS)),-Xlinker -rpath=$(folder:-L%=%))
# Its name changes with the flags, so that another MPI means another build.
MPI_STAMP := $(BUILD)/mpi/$(firstword $(shell echo '$(BIN) $(MPI_FLAGS)' | cksum))

all $(BIN)/train: | $(MPI_STAMP)
$(MPI_STAMP): lib/run/ranks/module/mpi.c lib/run/ranks/module.h
	@$(RM) -r $(@D) $(MPI_MODULE)
	@mkdir -p $(@D) $(BIN)
	@if $(if $(MPI_COMMAND),true,false) && \
		$(CC) -Ilib -std=gnu11 -fPIC -fvisibility=hidden $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs $< $(MPI_FLAGS) \
			-o $(MPI_MODULE) 2>$(@D)/errors; \
	then :; else echo "No MPI found, so train will run as one process only (MPICC names MPI's compiler)."; fi
	@touch $@
