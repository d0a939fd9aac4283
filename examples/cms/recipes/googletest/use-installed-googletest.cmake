# For a project that would download GoogleTest unless these targets exist.
find_package(GTest CONFIG REQUIRED)
foreach(library gtest gtest_main gmock gmock_main)
  add_library(${library} ALIAS GTest::${library})
endforeach()
