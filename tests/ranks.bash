# For the tests that run under mpirun, which must be that of the MPI that the module was built for.

need_mpirun() {
    command -v mpirun >/dev/null || skip "MPI is not installed"
    [[ ${PLEAT_MPI:-} || -e ${PLEAT_BIN:-$ROOT/bin}/.pleat-mpi.so ]] || skip "the MPI module is not built"
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
    export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl=self,vader
    export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe PRTE_MCA_hwloc_default_binding_policy=none
    [[ $(mpirun --version) != *"Open MPI) "[34]* ]] || export OMPI_MCA_plm=isolated
    export OMPI_MCA_odls_base_sigkill_timeout=0 # a failed job then ends without a wait
    # Open MPI never frees some of what it allocates.
    export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0
}
