add_executable(shoal-nccl-peer nccl_peer.cpp)
target_include_directories(shoal-nccl-peer PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(shoal-nccl-peer PRIVATE ShoalRuntime ShoalCudaHeaders)
