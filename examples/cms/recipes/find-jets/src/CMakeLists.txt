cmake_minimum_required(VERSION 3.30)
project(find-jets C CXX)

find_package(Boost REQUIRED COMPONENTS program_options)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(Python3 REQUIRED COMPONENTS Development.Embed)
find_library(FASTJET fastjet REQUIRED)

add_executable(find-jets find-jets.cpp)
target_compile_features(find-jets PRIVATE cxx_std_17)
target_link_libraries(find-jets Boost::program_options HDF5::HDF5 MPI::MPI_CXX Python3::Python ${FASTJET})
install(TARGETS find-jets)
