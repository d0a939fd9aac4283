# MPI's compiler wrapper would name a path of the sandbox, so CMake is told where MPI is.
foreach(language C CXX)
  set(MPI_${language}_HEADER_DIR /usr/lib/x86_64-linux-gnu/openmpi/include CACHE PATH "")
  set(MPI_${language}_LIB_NAMES mpi CACHE STRING "")
endforeach()
set(MPI_mpi_LIBRARY /usr/lib/x86_64-linux-gnu/libmpi.so.40 CACHE FILEPATH "")
set(MPI_CXX_SKIP_MPICXX ON CACHE BOOL "")
