cmake_minimum_required(VERSION 3.20)
project(squares CUDA)
add_executable(squares squares.cu)
install(TARGETS squares)
