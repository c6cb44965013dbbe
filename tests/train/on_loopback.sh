#!/bin/sh
# on_loopback.sh MPIRUN ARGUMENT... runs Open MPI as a container needs it, with shared memory and the loopback address only.
mpirun=$1
shift
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
export ASAN_OPTIONS=detect_leaks=0
set -- timeout 120 "$mpirun" --allow-run-as-root --oversubscribe --bind-to none "$@"

case $("$mpirun" --version) in
  *") 4."*) OMPI_MCA_plm=isolated OMPI_MCA_oob_tcp_if_include=lo exec "$@" ;;
  # Later releases use that address only where there is no other.
  *) exec unshare --map-root-user --net sh -c '/sbin/ip link set lo up && exec "$@"' - "$@" ;;
esac
