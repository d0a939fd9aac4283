cmake_minimum_required(VERSION 3.20)
project(cuda-versions CUDA)
find_package(CUDAToolkit REQUIRED)
add_executable(cuda-versions main.cu)
target_link_libraries(
  cuda-versions CUDA::cublas CUDA::cufft CUDA::curand CUDA::cusolver CUDA::cusparse cudnn nccl
)
install(TARGETS cuda-versions)
